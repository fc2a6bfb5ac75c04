// What the video pipeline accepts. docs/limits.md lists these.
#pragma once

#include <cstddef>

namespace lobula::stream {

constexpr int kMostSources = 256;
constexpr std::size_t kLongestName = 64;  ///< Of a source.
constexpr int kMostRtspViewers = 64;
constexpr std::size_t kMostUnsavedChunks = 8;  ///< That wait in RAM while the disk refuses them.

constexpr std::size_t kMostConfigBytes = 1 << 20;
constexpr std::size_t kMostExpandedConfigBytes = 16 << 20;  ///< YAML's aliases may repeat a value without end.
constexpr int kMostConfigDepth = 16;

}  // namespace lobula::stream
