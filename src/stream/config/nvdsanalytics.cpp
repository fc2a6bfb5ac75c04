// The file of DeepStream's nvdsanalytics element: zones, crowds and lines for each stream.
#include <fmt/core.h>

#include "service/text.h"
#include "stream/config/formats.h"

namespace lobula::stream::config {
namespace {

/// From x;y;x;y;...
std::vector<Point> points_of(const Node& node) {
  const std::vector<Node> numbers = node.parts();
  if (numbers.size() % 2 != 0) node.refuse(fmt::format("it has {} numbers; give x;y for each point", numbers.size()));
  std::vector<Point> points;
  for (std::size_t i = 0; i < numbers.size(); i += 2)
    points.push_back(
        {static_cast<float>(numbers[i].number(kCoordinate)), static_cast<float>(numbers[i + 1].number(kCoordinate))});
  return points;
}

void add_zones(const Node& group, ZoneSettings zone, SourceSettings& source) {
  zone.classes = classes_of(group.find("class-id"));
  for (const auto& [label, polygon] : group.starting_with("roi-")) {
    zone.name = label;
    zone.polygon = points_of(*polygon);
    if (zone.polygon.size() < 3) polygon->refuse("give three corners or more");
    source.zones.push_back(zone);
  }
}

void read_roi(const Node& group, SourceSettings& source) {
  ZoneSettings zone;
  group.read("inverse-roi", zone.inverse);
  add_zones(group, zone, source);
}

void read_overcrowding(const Node& group, SourceSettings& source) {
  int milliseconds = 0;
  group.read("time-threshold", milliseconds);
  const int crowd = group.require("object-threshold").integer(kPositive);  // So many are already too many.
  add_zones(group, {.max_objects = crowd - 1, .crowded_for = milliseconds / 1000.0}, source);
}

void read_crossings(const Node& group, SourceSettings& source) {
  LineSettings line{.classes = classes_of(group.find("class-id")), .endless = true};
  group.read("extended", line.endless);
  if (const Node* mode = group.find("mode"); mode != nullptr && lower_case(mode->word()) != "loose")
    mode->decline("every crossing towards the arrow's side counts, as with loose");
  for (const auto& [label, numbers] : group.starting_with("line-crossing-")) {
    const std::vector<Point> points = points_of(*numbers);
    if (points.size() != 4) numbers->refuse("give 8 numbers: the two ends of the arrow, and then those of the line");
    line.name = label;
    line.direction = Point{points[1][0] - points[0][0], points[1][1] - points[0][1]};
    line.ends = {points[2], points[3]};
    source.lines.push_back(line);
  }
}

}  // namespace

bool is_enabled(const Node& group) {
  if (group.kind == Node::Kind::Empty) return false;
  const Node* enable = group.find("enable");
  if (enable == nullptr) group.decline("it has no enable=1");
  if (enable != nullptr && (enable->value == "2" || enable->flag())) return true;  // Tiles may have 2.
  group.pass_over();
  return false;
}

void read_nvdsanalytics(const Node& root, Settings& settings) {
  const Node& property = root.require("property");
  if (const Node* enable = property.find("enable"); enable != nullptr && !enable->flag()) return root.pass_over();
  const Size space{property.require("config-width").integer(kSide), property.require("config-height").integer(kSide)};
  if (const Node* mode = property.find("osd-mode")) settings.video.zones = mode->integer({0, 2}) > 0;
  for (SourceSettings& source : settings.sources) source.space = space;

  const std::initializer_list<std::pair<const char*, void (*)(const Node&, SourceSettings&)>> kinds = {
      {"roi-filtering-stream-", read_roi},
      {"overcrowding-stream-", read_overcrowding},
      {"line-crossing-stream-", read_crossings}};
  for (const auto& [prefix, read] : kinds) {
    for (const auto& [number, group] : root.starting_with(prefix)) {
      if (!is_enabled(*group)) continue;
      const std::size_t stream = service::parse_number<std::size_t>(number).value_or(settings.sources.size());
      if (stream < settings.sources.size()) {
        read(*group, settings.sources[stream]);
      } else {
        group->decline("there is no source of that number");
      }
    }
  }
}

}  // namespace lobula::stream::config
