// One source's zones and counting lines.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "stream/analytics/classes.h"
#include "stream/frame.h"

namespace lobula::stream {

using Box = std::array<float, 4>;  ///< Left, top, right and bottom.

/// An object of this frame.
struct Sighting {
  Object* object = nullptr;
  Box box{};              ///< Smoothed, in the space in which the regions are given.
  bool detected = false;  ///< A box that is only predicted may overshoot, so it enters and crosses nothing.
};

/// An event of this frame, about no object.
inline Event event_of(const Frame& frame, std::string kind, std::string name) {
  return {std::move(kind), frame.source, frame.time, frame.timestamp, std::move(name)};
}

class Regions {
 public:
  /// Throws InputError for a region that cannot be used.
  Regions(const SourceSettings& source, const Classes& classes, bool tracked);

  /// Fills the frame's regions and the objects' zones, and adds events. `ended` are tracks that will not return.
  void update(Frame& frame, Size space, std::span<const Sighting> sightings, std::span<const std::int64_t> ended);

 private:
  struct Visit {
    std::string class_name;
    double since = 0;
    double last_seen = 0;
    bool too_long = false;
  };

  struct Zone {
    ZoneSettings settings;
    ClassSet classes;
    std::map<std::int64_t, Visit> visits;
    std::optional<double> crowded_since;
    double last_crowded = 0;
    bool crowd_reported = false;
  };

  struct Line {
    LineSettings settings;
    ClassSet classes;
    std::map<std::int64_t, Point> places;  ///< Where each track last stood clear of the line.
    std::int64_t crossings = 0;
    std::optional<double> last_crossing;
  };

  static void leave(Zone& zone, std::int64_t id, Frame& frame);
  static const Visit* visit(Zone& zone, const Sighting& sighting, Point place, Frame& frame);
  static void watch_crowd(Zone& zone, std::int64_t count, Frame& frame);
  Region update_zone(Zone& zone, Frame& frame, Size space, std::span<const Sighting> sightings) const;
  static Region update_line(Line& line, Frame& frame, Size space, std::span<const Sighting> sightings);

  bool tracked_;
  std::vector<Zone> zones_;
  std::vector<Line> lines_;
};

}  // namespace lobula::stream
