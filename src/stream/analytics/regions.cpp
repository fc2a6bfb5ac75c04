#include "stream/analytics/regions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "lobula/error.h"

namespace lobula::stream {
namespace {

/// A crowd outlasts a shorter dip in the count, as when the model misses someone. A line shows its alert as long.
constexpr double kHoldSeconds = 1;

Point minus(Point a, Point b) { return {a[0] - b[0], a[1] - b[1]}; }
float dot(Point a, Point b) { return a[0] * b[0] + a[1] * b[1]; }
float cross(Point a, Point b) { return a[0] * b[1] - a[1] * b[0]; }
float length(Point a) { return std::hypot(a[0], a[1]); }

/// The middle of the box's lower edge. It is kept off the border, so that a zone drawn up to the border holds it.
Point place_of(const Box& box, Size space) {
  const auto within = [](float value, int side) { return std::max(0.25F, std::min(value, side - 1.25F)); };
  return {within((box[0] + box[2]) / 2, space.width), within(box[3], space.height)};
}

/// How far past an edge an object must be to have crossed it. A box trembles, and would otherwise count many times.
float margin_of(const Box& box) { return 0.1F * std::min(box[2] - box[0], box[3] - box[1]); }

/// From the zone's edge: above 0 inside it, and below 0 outside.
float depth_in(const ZoneSettings& zone, Point place) {
  bool inside = zone.inverse;
  float nearest = std::numeric_limits<float>::max();
  Point from = zone.polygon.back();
  for (const Point to : zone.polygon) {
    const Point edge = minus(to, from);
    const Point offset = minus(place, from);
    if ((from[1] > place[1]) != (to[1] > place[1]) && offset[0] < edge[0] * offset[1] / edge[1]) inside = !inside;
    const float along = from == to ? 0 : std::clamp(dot(offset, edge) / dot(edge, edge), 0.0F, 1.0F);
    nearest = std::min(nearest, length(minus(offset, {edge[0] * along, edge[1] * along})));
    from = to;
  }
  return inside ? nearest : -nearest;
}

/// From the endless line, with a sign for the side.
float distance_from(const LineSettings& line, Point place) {
  const Point along = minus(line.ends[1], line.ends[0]);
  return cross(along, minus(place, line.ends[0])) / length(along);
}

bool counts_as_crossing(const LineSettings& line, Point from, Point to) {
  if ((distance_from(line, from) > 0) == (distance_from(line, to) > 0)) return false;
  const Point along = minus(line.ends[1], line.ends[0]);
  if (line.direction && (cross(along, *line.direction) > 0) != (distance_from(line, to) > 0)) return false;
  const Point step = minus(to, from);
  const float where = cross(minus(from, line.ends[0]), step) / cross(along, step);
  return line.endless || (where >= 0 && where <= 1);
}

Event event_about(const Object& object, const Frame& frame, std::string kind, std::string name) {
  Event event = event_of(frame, std::move(kind), std::move(name));
  event.detail = object.detection.name;
  event.track_id = object.track_id;
  return event;
}

}  // namespace

Regions::Regions(const SourceSettings& source, const Classes& classes, bool tracked) : tracked_(tracked) {
  for (const ZoneSettings& zone : source.zones) {
    const std::string user = fmt::format("the zone '{}'", zone.name);
    if (zone.polygon.size() < 3) throw InputError(user + " needs three corners or more");
    if (zone.max_dwell && !tracked) throw InputError(user + " has a max_dwell, which needs tracking; turn that on");
    zones_.push_back({zone, classes.select(zone.classes, user)});
  }
  for (const LineSettings& line : source.lines) {
    const std::string user = fmt::format("the line '{}'", line.name);
    if (line.ends[0] == line.ends[1]) throw InputError(user + " has no length; give two different ends");
    if (line.direction && cross(minus(line.ends[1], line.ends[0]), *line.direction) == 0)
      throw InputError(user + " has a direction that does not cross it; give one that points to one side");
    if (!tracked) throw InputError(user + " needs tracking; turn that on");
    lines_.push_back({line, classes.select(line.classes, user)});
  }
}

void Regions::leave(Zone& zone, std::int64_t id, Frame& frame) {
  const auto visit = zone.visits.extract(id);
  if (!visit) return;
  Event& event = frame.events.emplace_back(event_of(frame, "zone_left", zone.settings.name));
  event.detail = visit.mapped().class_name;
  event.track_id = id;
  event.value = visit.mapped().last_seen - visit.mapped().since;
}

/// Null if the track is not in the zone.
const Regions::Visit* Regions::visit(Zone& zone, const Sighting& sighting, Point place, Frame& frame) {
  const Object& object = *sighting.object;
  const std::int64_t id = *object.track_id;
  if (sighting.detected) {
    const float depth = depth_in(zone.settings, place);
    if (depth < -margin_of(sighting.box)) leave(zone, id, frame);
    // Once it is in, it stays in, though the model may waver about its class.
    if (depth >= 0 && zone.classes.contains(object.detection.class_id) &&
        zone.visits.try_emplace(id, Visit{object.detection.name, frame.time}).second)
      frame.events.push_back(event_about(object, frame, "zone_entered", zone.settings.name));
  }
  const auto found = zone.visits.find(id);
  if (found == zone.visits.end()) return nullptr;
  Visit& visit = found->second;
  visit.last_seen = frame.time;
  if (zone.settings.max_dwell && !visit.too_long && frame.time - visit.since > *zone.settings.max_dwell) {
    visit.too_long = true;
    Event& event = frame.events.emplace_back(event_about(object, frame, "zone_dwell", zone.settings.name));
    event.value = frame.time - visit.since;
    event.alert = true;
  }
  return &visit;
}

void Regions::watch_crowd(Zone& zone, std::int64_t count, Frame& frame) {
  if (!zone.settings.max_objects || count <= *zone.settings.max_objects) {
    if (frame.time - zone.last_crowded < kHoldSeconds) return;
    zone.crowded_since.reset();
    zone.crowd_reported = false;
    return;
  }
  zone.last_crowded = frame.time;
  if (!zone.crowded_since) zone.crowded_since = frame.time;
  if (zone.crowd_reported || frame.time - *zone.crowded_since < zone.settings.crowded_for) return;
  zone.crowd_reported = true;
  Event& event = frame.events.emplace_back(event_of(frame, "zone_crowded", zone.settings.name));
  event.value = count;
  event.alert = true;
}

Region Regions::update_zone(Zone& zone, Frame& frame, Size space, std::span<const Sighting> sightings) const {
  Region region{Region::Kind::Zone, zone.settings.name, zone.settings.polygon};
  for (const Sighting& sighting : sightings) {
    Object& object = *sighting.object;
    const Point place = place_of(sighting.box, space);
    double dwell = 0;
    if (tracked_) {
      const Visit* stay = visit(zone, sighting, place, frame);
      if (stay == nullptr) continue;
      dwell = frame.time - stay->since;
      region.alerting |= stay->too_long;
    } else if (!zone.classes.contains(object.detection.class_id) || depth_in(zone.settings, place) < 0) {
      continue;
    }
    object.zones.push_back({zone.settings.name, dwell});
    ++region.count;
  }
  watch_crowd(zone, region.count, frame);
  region.alerting |= zone.crowd_reported;
  return region;
}

Region Regions::update_line(Line& line, Frame& frame, Size space, std::span<const Sighting> sightings) {
  const LineSettings& settings = line.settings;
  for (const Sighting& sighting : sightings) {
    const Object& object = *sighting.object;
    const Point place = place_of(sighting.box, space);
    if (!sighting.detected || std::abs(distance_from(settings, place)) <= margin_of(sighting.box)) continue;
    Point& last = line.places.try_emplace(*object.track_id, place).first->second;
    if (line.classes.contains(object.detection.class_id) && counts_as_crossing(settings, last, place)) {
      Event& event = frame.events.emplace_back(event_about(object, frame, "line_crossed", settings.name));
      event.value = ++line.crossings;
      event.alert = settings.alert;
      line.last_crossing = frame.time;
    }
    last = place;
  }
  const bool alerting = settings.alert && line.last_crossing && frame.time - *line.last_crossing < kHoldSeconds;
  return {Region::Kind::Line, settings.name, {settings.ends[0], settings.ends[1]}, line.crossings, alerting};
}

void Regions::update(Frame& frame, Size space, std::span<const Sighting> sightings,
                     std::span<const std::int64_t> ended) {
  for (const std::int64_t id : ended) {
    for (Zone& zone : zones_) leave(zone, id, frame);
    for (Line& line : lines_) line.places.erase(id);
  }
  for (Zone& zone : zones_) frame.regions.push_back(update_zone(zone, frame, space, sightings));
  for (Line& line : lines_) frame.regions.push_back(update_line(line, frame, space, sightings));
  for (Region& region : frame.regions)
    for (Point& point : region.points)
      point = {point[0] * frame.picture.width / space.width, point[1] * frame.picture.height / space.height};
}

}  // namespace lobula::stream
