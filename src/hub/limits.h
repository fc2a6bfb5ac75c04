#pragma once

#include <cstddef>
#include <cstdint>

namespace lobula::hub::limits {

constexpr std::size_t kMessageBytes = 4 << 20;   ///< Of a list of files, which is the longest.
constexpr std::size_t kObjectBytes = 128 << 10;  ///< Of a request's body, and of a message that is stored whole.
constexpr int kNesting = 16;
constexpr std::size_t kNameBytes = 255;
constexpr std::size_t kTextBytes = 4096;
constexpr std::int64_t kCount = 1'000'000'000;
constexpr std::int64_t kDevices = 10'000;
constexpr std::int64_t kEventsAtOnce = 10'000;
constexpr std::int64_t kRowsAtOnce = 500'000;

}  // namespace lobula::hub::limits
