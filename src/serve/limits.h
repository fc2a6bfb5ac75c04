// The server's limits that no flag changes. docs/limits.md lists them for users.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/limits.h"
#include "service/limits.h"

namespace lobula::serve::limits {

using lobula::limits::kBatch;
using lobula::limits::kLabelFileBytes;
using lobula::limits::kTensorAxes;
using service::limits::kHeaderBytes;
using service::limits::kIdleSeconds;

constexpr std::size_t kControlBodyBytes = 1 << 20;  // Of any request but an inference, and of a config.pbtxt.
constexpr std::size_t kJsonDepth = 32;
constexpr std::size_t kJsonValues = 100'000;  // Besides the elements of tensors.
constexpr int kFormFields = 1024;
constexpr std::size_t kSlowestMessageRate = 1 << 20;               // Bytes a second on gRPC, judged by whole messages.
constexpr std::int64_t kLongestWaitMicroseconds = 86'400'000'000;  // A longer timeout or delay is cut to this day.
constexpr std::size_t kStreamRequests = 128;  // That one gRPC stream has in flight. Reading waits past that.
constexpr std::size_t kRegions = 1024;
constexpr int kInstances = 64;  // Of one model on one device.

}  // namespace lobula::serve::limits
