#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/budget.h"

namespace lobula::service::http {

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

/// A body that is made while it is sent. The next piece is asked for only when the last has gone, so a slow client
/// holds one piece.
class BodySource {
 public:
  using Piece = std::shared_ptr<const std::string>;
  using Deliver = std::function<void(Piece)>;

  virtual ~BodySource() = default;
  /// Without one, the body lasts until either side ends it.
  virtual std::optional<std::uint64_t> size() const = 0;
  /// Calls `deliver` once, on any thread, but never after its own destruction. Null ends the body. A source with a size
  /// delivers before it returns.
  virtual void next(Deliver deliver) = 0;
};

struct Response {
  std::string body;
  std::string_view type = "application/json";
  int status = 200;
  Headers headers;                               ///< None holds a client's text.
  std::vector<std::span<const std::byte>> tail;  ///< More of the body, which is sent from where it lies.
  std::vector<std::shared_ptr<const void>> owners;
  std::shared_ptr<BodySource> source;  ///< In place of `body` and `tail`.
};

/// Called once for each request, on any thread.
using Reply = std::function<void(Response)>;

Response error_response(const Failure& failure);

/// Without the query, or a last slash. It is not yet percent-decoded.
std::string_view path_of(const Request& request);
/// The first parameter of that name, decoded.
std::optional<std::string> query_value(const Request& request, std::string_view name);

/// Throws unless the request has the token, as a bearer's or as `?token=`, which is all that a link or an <img> can
/// send. With no token, any request passes.
void require_token(const Request& request, std::string_view token);
/// A browser would otherwise let any page that it shows post to a server on its own machine.
void refuse_other_origins(const Request& request);

/// Undoes Content-Encoding. Throws if the body then has more bytes than `limit`.
void decompress(Request& request, std::size_t limit);
/// Uses gzip or deflate, if the value of Accept-Encoding allows one.
void compress(Response& response, std::string_view accepted);

}  // namespace lobula::service::http
