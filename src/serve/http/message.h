#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "serve/support/budget.h"

namespace lobula::serve::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  explicit Request(Budget& budget) : lease(budget) {}

  /// "" if there is none.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers)
      if (key == name) return value;
    return "";
  }

  std::string method;  ///< GET for HEAD.
  std::string target;  ///< The path and the query, as they were sent.
  Headers headers;     ///< Their names are in lower case.
  std::string body;
  Lease lease;
};

struct Response {
  std::string body;
  std::string_view type = "application/json";
  int status = 200;
  Headers headers;                               ///< None holds a client's text.
  std::vector<std::span<const std::byte>> tail;  ///< More of the body, which is sent from where it lies.
  std::vector<std::shared_ptr<const void>> owners;
};

/// Called once for each request, on any thread.
using Reply = std::function<void(Response)>;

Response error_response(const Failure& failure);

/// Undoes Content-Encoding. Throws if the body then has more bytes than `limit`.
void decompress(Request& request, std::size_t limit);
/// Uses gzip or deflate, if the value of Accept-Encoding allows one.
void compress(Response& response, std::string_view accepted);

}  // namespace lobula::serve::http
