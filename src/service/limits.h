// The limits on HTTP clients that no setting changes.
#pragma once

#include <cstddef>

namespace lobula::service::limits {

constexpr std::size_t kHeaderBytes = 16 << 10;
constexpr std::size_t kSlowestBytesPerSecond = 16 << 10;
constexpr int kIdleSeconds = 120;

}  // namespace lobula::service::limits
