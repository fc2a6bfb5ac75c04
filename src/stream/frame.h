// What is known of one frame, and the stage that works it out from the model's results.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lobula/picture.h"
#include "lobula/results.h"
#include "stream/settings.h"

namespace lobula::stream {

/// Something that happened at one moment.
struct Event {
  /// The pipeline's own are source_up, source_down and clip_saved.
  std::string kind;
  std::string source;
  double time = 0;       ///< As Frame's.
  double timestamp = 0;  ///< As Frame's.
  std::string name;      ///< Of the zone, the line or the file.
  std::string detail;    ///< Such as the object's class, or why a source is down.
  std::optional<std::int64_t> track_id;
  std::optional<double> value;  ///< Such as a count, or seconds of dwelling.
  bool alert = false;           ///< It keeps a clip and the open chunks.
};

struct Vote {
  enum class State : std::uint8_t { Undecided, Yes, No };

  State state = State::Undecided;
  std::string name;  ///< The state's, from VoteSettings.
  int sum = 0;
};

struct ZoneVisit {
  std::string zone;
  double dwell = 0;  ///< Seconds since the object came in.
};

struct Object {
  Detection detection;  ///< On a skipped frame, moved to where the tracker expects it.
  std::optional<std::int64_t> track_id;
  std::vector<ClassScore> labels;  ///< From the second models.
  std::optional<Vote> vote;
  std::vector<ZoneVisit> zones;
  std::string caption;           ///< Drawn in place of the id, name and score, unless it is empty.
  std::optional<Colour> colour;  ///< Drawn in place of the class's.
};

/// A zone or a line, as it stands after this frame.
struct Region {
  enum class Kind : std::uint8_t { Zone, Line };

  Kind kind = Kind::Zone;
  std::string name;
  std::vector<Point> points;  ///< In the frame's pixels.
  std::int64_t count = 0;     ///< Objects in a zone now, or all crossings of a line so far.
  bool alerting = false;
};

struct Frame {
  std::string source;       ///< Its name.
  std::int64_t number = 0;  ///< From 0. A frame that was dropped leaves a gap.
  /// Seconds since the source's first frame, by the stream's timestamps. It only rises, across reconnections too.
  double time = 0;
  double timestamp = 0;  ///< Unix seconds at which the frame was decoded.
  double fps = 0;        ///< What the stream declares, or 0. Only `time` is to be relied on.
  bool live = false;
  PictureView picture;                 ///< Bgra, or Nv12 that may be on a GPU. Its size may change at any frame.
  std::shared_ptr<const void> pixels;  ///< Keeps the picture alive. A decoder has few buffers, so keep no copy.
  bool inferred = false;               ///< False for a frame that the model skipped, whose result is empty.
  Result result;                       ///< As the model gave it.

  std::vector<Object> objects;  ///< These three are Analysis's to fill.
  std::vector<Region> regions;
  std::vector<Event> events;
};

/// One source's tracks, votes, zones and lines. It gets that source's frames in order, on one thread at a time.
class Analysis {
 public:
  virtual ~Analysis() = default;

  virtual void analyse(Frame& frame) = 0;
};

}  // namespace lobula::stream
