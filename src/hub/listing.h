// MaskCam's JSON for devices and statistics.
#pragma once

#include "hub/store.h"
#include "service/http/message.h"

namespace lobula::hub {

std::string to_json(const std::string& device, const Statistic& statistic);
/// Without its closing brace.
std::string open_json(const Device& device);

struct Listing {
  std::vector<std::string> devices;
  Period period;
  std::string opening = "[";
  std::string closing = "]";
};

/// All of those devices' statistics, in pages, so that any number takes little memory. The first page is read at once
/// from `store`. The others are read from `later` on the server's thread, as the client takes them.
service::http::Response list_statistics(Listing listing, Store& store, Store& later);

}  // namespace lobula::hub
