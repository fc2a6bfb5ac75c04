#include "service/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <cstdlib>

#include "service/failure.h"
#include "service/limits.h"
#include "service/text.h"

namespace lobula::service {

std::string checked_address(std::string address) {
  if (address == "localhost") return "127.0.0.1";
  if (address.starts_with('[') && address.ends_with(']')) address = address.substr(1, address.size() - 2);
  in6_addr binary{};
  if (inet_pton(AF_INET, address.c_str(), &binary) != 1 && inet_pton(AF_INET6, address.c_str(), &binary) != 1)
    reject("'{}' is not an IP address; give one such as 127.0.0.1, or 0.0.0.0 for all", address);
  return address;
}

std::string read_token(const std::string& file) {
  const char* variable = std::getenv("LOBULA_TOKEN");
  if (file.empty() && variable == nullptr) return "";
  std::string token(trimmed(file.empty() ? variable : read_text(file, limits::kHeaderBytes)));
  if (token.empty() || std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
    reject("{} must hold one word of ASCII, the token", file.empty() ? "LOBULA_TOKEN" : file);
  return token;
}

bool is_token(std::string_view token, std::string_view given) {
  return given.size() == token.size() && CRYPTO_memcmp(given.data(), token.data(), given.size()) == 0;
}

bool admits(std::string_view token, std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (token.empty()) return true;
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return false;
  return is_token(token, trimmed(authorization.substr(kScheme.size())));
}

}  // namespace lobula::service
