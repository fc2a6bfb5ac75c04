#include "serve/service.h"

#include <openssl/crypto.h>

#include "serve/support/text.h"

namespace lobula::serve {

bool Service::admits(std::string_view authorization) const {
  constexpr std::string_view kScheme = "bearer ";
  if (options.token.empty()) return true;
  if (lower_case(authorization.substr(0, kScheme.size())) != kScheme) return false;
  const std::string_view given = trimmed(authorization.substr(kScheme.size()));
  return given.size() == options.token.size() && CRYPTO_memcmp(given.data(), options.token.data(), given.size()) == 0;
}

}  // namespace lobula::serve
