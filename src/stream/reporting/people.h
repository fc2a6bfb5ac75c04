// MaskCam's statistics, and its rule for an alert.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "stream/frame.h"

namespace lobula::stream {

struct People {
  int total = 0;
  int with_mask = 0;
  int without_mask = 0;
};

bool is_alert(const People& people, const MaskCamSettings& settings);

/// Counts each track of a period once, by its last vote. Any thread may use it.
class PeopleTally {
 public:
  void add(const Frame& frame);
  /// Ends the period. One without a frame gives nothing, since a camera that is down has not seen an empty room.
  std::optional<People> take();

 private:
  std::mutex mutex_;
  bool has_frames_ = false;
  std::map<std::pair<std::string, std::int64_t>, Vote::State> tracks_;
};

}  // namespace lobula::stream
