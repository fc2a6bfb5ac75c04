// Follows objects from frame to frame of one camera, by ByteTrack's method. Times are in seconds, from any origin.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lobula/results.h"

namespace lobula {

struct TrackerOptions {
  float high_score = 0.6F;        ///< From this score a detection is matched first, and may start a track.
  float low_score = 0.1F;         ///< From this score it may still continue a track that no better detection took.
  float min_iou = 0.3F;           ///< The least overlap of a detection with the place where a track is expected.
  int confirm_hits = 2;           ///< Detections, less misses, before a track gets an id. The first frame needs one.
  double coast_seconds = 0;       ///< How long a track that is no longer detected is still reported.
  double lost_seconds = 1;        ///< How long it may be found again under the same id.
  bool separate_classes = false;  ///< A track never changes its class.
};

/// Throws InputError for a value out of its range.
void validate(const TrackerOptions& options);

struct Track {
  std::int64_t id = 0;  ///< From 1, in the order in which tracks are confirmed.
  int detection = -1;   ///< Its index among this frame's detections, or -1 where the box is only predicted.
  int class_id = 0;     ///< Of its last detection, as is the score.
  float score = 0;
  std::array<float, 4> box{};       ///< Left, top, right and bottom, smoothed. It may reach past the picture.
  std::array<float, 2> velocity{};  ///< Of the centre, in pixels a second.
  double first_seen = 0;
  double last_seen = 0;

  bool operator==(const Track&) const = default;
};

/// For one camera, and one thread at a time.
class Tracker {
 public:
  explicit Tracker(const TrackerOptions& options = {});
  Tracker(Tracker&& other) noexcept;
  Tracker& operator=(Tracker&& other) noexcept;
  ~Tracker();

  /// Takes one frame's detections, even if there are none, and gives its tracks in the order of their ids.
  /// A box with no area is ignored. Throws InputError, and changes nothing, for a time before the last one, for a
  /// number that is not finite, and past the limit on detections.
  std::vector<Track> update(std::span<const Detection> detections, double time);

  /// For a frame that the detector skips: the tracks of the last update, moved on to `time`.
  std::vector<Track> predict(double time) const;

  /// The ids that the last update gave up for good, so that what a caller keeps for them can go.
  std::span<const std::int64_t> ended() const;

  /// Makes it as new: it has no tracks, ids start from 1, and the next frame may have any time.
  void reset();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What track_mot_file() made.
struct MotTracks {
  std::string text;  ///< A line of `frame,id,left,top,width,height,score,-1,-1,-1` for each track in each frame.
  std::int64_t frames = 0;
  std::int64_t detections = 0;
  std::int64_t tracks = 0;
};

/// Tracks the detections in a MOTChallenge text file. Each frame's tracks depend on no later frame.
/// Throws InputError, naming the line, for one that is not `frame,id,left,top,width,height[,score,...]`.
MotTracks track_mot_file(const std::filesystem::path& path, double frames_per_second = 30,
                         const TrackerOptions& options = {});

}  // namespace lobula
