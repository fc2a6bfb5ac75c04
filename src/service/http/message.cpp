#include "service/http/message.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "service/access.h"
#include "service/text.h"

namespace lobula::service::http {
namespace {

constexpr std::size_t kChunkBytes = 64 << 10;
constexpr int kGzipWrapper = 16;  // These two are added to zlib's window bits.
constexpr int kEitherWrapper = 32;

int status_of(Code code) {
  switch (code) {
    case Code::BadRequest:
    case Code::AlreadyExists:
    case Code::Cancelled: return 400;
    case Code::Unauthorised: return 401;
    case Code::Forbidden: return 403;
    case Code::NotFound: return 404;
    case Code::WrongMethod: return 405;
    case Code::TooSlow: return 408;
    case Code::TooLarge: return 413;
    case Code::Unsupported: return 501;
    case Code::Unavailable: return 503;
    default: return 500;
  }
}

/// "" if the client takes neither.
std::string choose_encoding(std::string_view accepted) {
  std::string best;
  float best_weight = 0;
  for (const std::string_view item : split(accepted, ',')) {
    const std::string name = lower_case(trimmed(item.substr(0, item.find(';'))));
    const std::size_t equals = item.find('=');
    const float weight =
        equals == std::string::npos ? 1 : parse_number<float>(trimmed(item.substr(equals + 1))).value_or(0);
    if ((name != "gzip" && name != "deflate") || !(weight > best_weight)) continue;
    best = name;
    best_weight = weight;
  }
  return best;
}

void feed(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
}

/// One call of inflate or deflate, whose output is added to `text`.
int step(int (*transform)(z_streamp, int), z_stream& stream, int flush, std::string& text) {
  std::array<Bytef, kChunkBytes> chunk;
  stream.next_out = chunk.data();
  stream.avail_out = chunk.size();
  const int status = transform(&stream, flush);
  text.append(reinterpret_cast<const char*>(chunk.data()), chunk.size() - stream.avail_out);
  return status;
}

}  // namespace

Response error_response(const Failure& failure) {
  Response response{.body = fmt::format("{{\"error\":{}}}", json_string(failure.message)),
                    .status = status_of(failure.code)};
  if (failure.code == Code::Unauthorised) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (failure.code == Code::Unavailable) response.headers.emplace_back("Retry-After", "1");
  return response;
}

std::string_view path_of(const Request& request) {
  const std::string_view path = std::string_view(request.target).substr(0, request.target.find('?'));
  return path.ends_with('/') ? path.substr(0, path.size() - 1) : path;
}

std::optional<std::string> query_value(const Request& request, std::string_view name) {
  const std::size_t mark = request.target.find('?');
  if (mark == std::string::npos) return std::nullopt;
  for (const std::string_view parameter : split(std::string_view(request.target).substr(mark + 1), '&')) {
    if (parameter.substr(0, parameter.find('=')) != name) continue;
    std::string value(parameter.substr(std::min(name.size() + 1, parameter.size())));
    std::ranges::replace(value, '+', ' ');
    return percent_decoded(value);
  }
  return std::nullopt;
}

void require_token(const Request& request, std::string_view token) {
  if (admits(token, request.header("authorization"))) return;
  std::string given = query_value(request, "token").value_or("");
  std::ranges::replace(given, ' ', '+');  // A token has no spaces, and one in base64 is often pasted as it is.
  if (!is_token(token, given)) refuse(Code::Unauthorised, "{}, or add ?token=TOKEN to the address", kNeedsToken);
}

void refuse_other_origins(const Request& request) {
  const std::string_view site = request.header("sec-fetch-site");
  // Browsers send that header only over HTTPS and to loopback. Elsewhere, the page's origin must be the host asked for.
  const std::string origin = lower_case(request.header("origin"));
  const bool is_foreign = site.empty()
                              ? !origin.empty() && !origin.ends_with("://" + lower_case(request.header("host")))
                              : site == "cross-site" || site == "same-site";
  if (request.method != "GET" && is_foreign)
    refuse(Code::Forbidden,
           "a page of another origin may not post here; serve both through one proxy that keeps the Host header");
}

void decompress(Request& request, std::size_t limit) {
  const std::string encoding = lower_case(request.header("content-encoding"));
  if (encoding.empty() || encoding == "identity") return;
  if (encoding != "gzip" && encoding != "deflate")
    reject("the Content-Encoding '{:.40}' is not supported; use gzip or deflate", encoding);
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherWrapper) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  feed(stream, request.body);
  std::string plain;
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    if (status == Z_STREAM_END) inflateReset(&stream);  // A gzip file may have several members.
    const std::size_t before = plain.size();
    status = step(inflate, stream, Z_NO_FLUSH, plain);
    if (status != Z_OK && status != Z_STREAM_END) reject("the body is cut off, or is not {} as it says", encoding);
    if (plain.size() > limit) refuse(Code::TooLarge, "decompressed, the body is over the limit of {} bytes", limit);
    request.lease.grow(plain.size() - before);
  }
  request.body = std::move(plain);
}

void compress(Response& response, std::string_view accepted) {
  const std::string encoding = choose_encoding(accepted);
  if (encoding.empty()) return;
  constexpr int kMemoryLevel = 8;  // zlib's default.
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + (encoding == "gzip" ? kGzipWrapper : 0), kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> end(&stream, deflateEnd);
  std::string packed;
  response.tail.insert(response.tail.begin(), as_bytes(response.body));
  for (std::span<const std::byte> part : response.tail) {
    for (; !part.empty(); part = part.subspan(std::min(part.size(), kChunkBytes))) {
      feed(stream, as_text(part).substr(0, kChunkBytes));
      while (stream.avail_in > 0) step(deflate, stream, Z_NO_FLUSH, packed);
    }
  }
  while (step(deflate, stream, Z_FINISH, packed) == Z_OK) {
  }
  response.body = std::move(packed);
  response.tail.clear();
  response.owners.clear();
  response.headers.emplace_back("Content-Encoding", encoding);
}

}  // namespace lobula::service::http
