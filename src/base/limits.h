// Every limit on what Lobula accepts. docs/limits.md lists them for users.
#pragma once

#include <cstdint>

namespace lobula::limits {

constexpr std::int64_t kTensorElements = std::int64_t{1} << 31;
constexpr std::int64_t kTensorAxes = 12;
constexpr std::int64_t kComputedConstantElements = 1
                                                   << 27;  // Of one constant that is larger than what it is made from.
constexpr std::int64_t kGraphNodes = 100'000;
constexpr std::int64_t kWindowPixels = 1 << 20;  // Each size, stride, dilation and padding of a filter.
constexpr std::int64_t kModelFileBytes = (std::int64_t{1} << 31) - 1;  // Protobuf's own limit.
constexpr std::int64_t kPictureFileBytes = std::int64_t{1} << 30;
constexpr std::int64_t kPicturePixels = std::int64_t{1} << 28;
constexpr std::int64_t kJpegScans = 500;
constexpr std::int64_t kTensorFileBytes = std::int64_t{1} << 33;
constexpr std::int64_t kBatch = 1024;

}  // namespace lobula::limits
