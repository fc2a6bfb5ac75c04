#pragma once

#include "hub/collector.h"
#include "service/http/server.h"
#include "service/workers.h"

namespace lobula::hub {

/// What the routes work on. It must outlive their server, which has one thread.
struct Hub {
  std::string token;
  Collector& collector;
  Store store;       ///< The worker's.
  Store page_store;  ///< The server's thread's.
  service::Workers worker{1};
};

/// MaskCam's REST routes, the dashboard, and the routes that the dashboard needs.
service::http::Handler routes(Hub& hub);

}  // namespace lobula::hub
