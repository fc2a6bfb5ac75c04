// What the video pipeline accepts. docs/limits.md lists these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lobula::stream {

constexpr int kMostSources = 256;
constexpr std::size_t kLongestName = 64;  ///< Of a source.
constexpr int kLongestSide = 16'384;      ///< Of a camera's frames or the drawn video, in pixels.
constexpr int kMostRtspViewers = 64;
constexpr std::size_t kMostUnsavedChunks = 8;  ///< That wait in RAM while the disk refuses them.

constexpr std::int64_t kMostStoredMessages = 1'000'000;  ///< In an outbox. Past it, new ones are dropped.
constexpr std::int64_t kMostUnwrittenMessages = 10'000;  ///< Likewise, of those only in memory.
constexpr int kMostWaitingCommands = 4;
constexpr std::size_t kLongestCommand = 4096;
constexpr std::ptrdiff_t kMostListedVideos = 10'000;

constexpr std::size_t kMostConfigBytes = 1 << 20;
constexpr std::size_t kMostExpandedConfigBytes = 16 << 20;  ///< YAML's aliases may repeat a value without end.
constexpr int kMostConfigDepth = 16;

}  // namespace lobula::stream
