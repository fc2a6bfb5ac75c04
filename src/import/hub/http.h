#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace lobula::hub {

struct HttpRequest {
  std::string url;
  std::string bearer_token;  ///< "" for none. It follows a redirect only to the same scheme, host and port.
  long stall_seconds = 0;    ///< How long the server may send nothing.
  /// Takes each piece of a successful answer, with the length of the whole, or 0 if the server does not give it.
  std::function<void(std::string_view piece, std::int64_t total)> receive;
};

struct HttpOutcome {
  long status = 0;      ///< 0 if no answer came.
  std::string failure;  ///< Why the transfer did not finish, or "". It never holds the URL or the token.
};

/// GET, following redirects. What `receive` throws ends the transfer and is thrown on.
HttpOutcome http_get(const HttpRequest& request);

}  // namespace lobula::hub
