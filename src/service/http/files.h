#pragma once

#include <filesystem>

#include "service/http/message.h"

namespace lobula::service::http {

/// A file of the folder, or the part that the request's Range asks for. `name` may come from a client: anything but a
/// plain, visible file of that very folder is not found. `type` must outlive the response.
Response file_response(const Request& request, const std::filesystem::path& folder, std::string_view name,
                       std::string_view type);

}  // namespace lobula::service::http
