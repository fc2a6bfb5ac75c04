#pragma once

#include "serve/http/shared.h"
#include "serve/service.h"

namespace lobula::serve::http {

/// All that the HTTP port serves.
Handler inference_routes(Service& service);
/// The metrics port's one route.
Handler metrics_route(Service& service);

}  // namespace lobula::serve::http
