// Every call but inference, for both protocols. A call goes by its gRPC name, such as "ModelConfig".
#pragma once

#include "serve/json.h"
#include "serve/service.h"

namespace lobula::serve {

/// Runs `task` where the call belongs: at once, or on other threads if it may take long.
void dispatch(Service& service, std::string_view call, std::function<void()> task);

/// From and to protobuf's encoding. Both of these throw.
std::string manage_in_protobuf(Service& service, std::string_view call, const std::string& request);

/// `name` and `version` come from the path.
std::string manage_in_json(Service& service, std::string_view call, const std::string& name, const std::string& version,
                           const Json& body);

}  // namespace lobula::serve
