#include "vision/heads/tiles.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/limits.h"
#include "vision/heads/pipeline.h"

namespace lobula {
namespace {

constexpr float kSameObject = 0.5F;  // The IoU, in what two tiles both show, above which their boxes are one object.
constexpr float kSameAcrossClasses = 0.8F;
constexpr float kEdge = 0.01F;  // A box that comes within this part of a tile's side of its edge may go on past it.

/// Evenly spread, the first at the picture's start and the last at its end.
std::vector<int> tile_starts(int length, int tile, float overlap) {
  const int step = std::max(static_cast<int>(static_cast<float>(tile) * (1 - overlap)), 1);
  const std::int64_t gaps = ceil_div(length - tile, step);
  std::vector<int> starts{0};
  for (std::int64_t i = 1; i <= std::min(gaps, limits::kTiles); ++i)
    starts.push_back(static_cast<int>(i * (length - tile) / gaps));
  return starts;
}

/// Where a tile's own part starts: in the middle of what it shares with the one before.
int own_start(std::span<const int> starts, std::size_t i, int tile) {
  return i == 0 ? 0 : i == starts.size() ? starts.back() + tile : (starts[i - 1] + tile + starts[i]) / 2;
}

Region shared_by(const Region& a, const Region& b) {
  const int left = std::max(a.left, b.left);
  const int top = std::max(a.top, b.top);
  return {left, top, std::min(a.left + a.width, b.left + b.width) - left,
          std::min(a.top + a.height, b.top + b.height) - top};
}

/// Convex, and clockwise on a screen.
using Polygon = std::vector<std::array<double, 2>>;

Polygon rectangle(double left, double top, double right, double bottom) {
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

Polygon outline_of(const Detection& found) {
  if (!found.xywhr) return rectangle(found.box[0], found.box[1], found.box[2], found.box[3]);
  Polygon outline;
  for (const auto& [x, y] : found.xywhr->corners()) outline.push_back({x, y});
  return outline;
}

Polygon intersection(Polygon polygon, const Polygon& other) {
  for (std::size_t edge = 0; edge < other.size(); ++edge) {
    const auto& from = other[edge];
    const auto& to = other[(edge + 1) % other.size()];
    const auto depth = [&](const auto& point) {
      return (to[0] - from[0]) * (point[1] - from[1]) - (to[1] - from[1]) * (point[0] - from[0]);
    };
    Polygon inside;
    for (std::size_t i = 0; i < polygon.size(); ++i) {
      const auto& a = polygon[i];
      const auto& b = polygon[(i + 1) % polygon.size()];
      if (depth(a) >= 0) inside.push_back(a);
      if ((depth(a) >= 0) == (depth(b) >= 0)) continue;
      const double part = depth(a) / (depth(a) - depth(b));
      inside.push_back({std::lerp(a[0], b[0], part), std::lerp(a[1], b[1], part)});
    }
    polygon = std::move(inside);
  }
  return polygon;
}

double area_of(const Polygon& polygon) {
  double twice = 0;
  for (std::size_t i = 0; i < polygon.size(); ++i) {
    const auto& next = polygon[(i + 1) % polygon.size()];
    twice += polygon[i][0] * next[1] - next[0] * polygon[i][1];
  }
  return twice / 2;
}

/// An object as one region shows it.
struct Sighting {
  Detection found;
  std::size_t region = 0;
  bool cut = false;           ///< It reaches an edge of its tile that is not the picture's.
  Sighting* first = nullptr;  ///< Of all the sightings of this object.
};

bool is_cut(const Detection& found, const Region& tile, Size picture) {
  const auto on_axis = [](float low, float high, int start, int length, int whole) {
    const float margin = std::max(kEdge * static_cast<float>(length), 1.0F);
    return (start > 0 && low < static_cast<float>(start) + margin) ||
           (start + length < whole && high > static_cast<float>(start + length) - margin);
  };
  return on_axis(found.box[0], found.box[2], tile.left, tile.width, picture.width) ||
         on_axis(found.box[1], found.box[3], tile.top, tile.height, picture.height);
}

bool is_same_object(const Sighting& earlier, const Sighting& later, const Region& shared) {
  const auto& a = earlier.found.box;
  const auto& b = later.found.box;
  // What a tile's edge leaves of an object may be taken for another class, and may have an unsound box.
  const bool piece_of_whole = later.cut && !earlier.cut;
  const bool same_class = earlier.found.class_id == later.found.class_id;
  if (!same_class && (!piece_of_whole || later.found.score >= earlier.found.score)) return false;
  if (a[0] >= b[2] || b[0] >= a[2] || a[1] >= b[3] || b[1] >= a[3]) return false;
  const Polygon window = rectangle(shared.left, shared.top, shared.left + shared.width, shared.top + shared.height);
  const Polygon first = intersection(outline_of(earlier.found), window);
  const Polygon second = intersection(outline_of(later.found), window);
  if (area_of(first) <= 0 || area_of(second) <= 0) return false;
  const double both = area_of(intersection(first, outline_of(later.found)));
  if (same_class && piece_of_whole && both > kSameObject * area_of(outline_of(later.found))) return true;
  return both > (same_class ? kSameObject : kSameAcrossClasses) * (area_of(first) + area_of(second) - both);
}

Mask joined(const Mask& a, const Mask& b) {
  Mask both{std::min(a.left, b.left), std::min(a.top, b.top)};
  both.width = std::max(a.left + a.width, b.left + b.width) - both.left;
  both.height = std::max(a.top + a.height, b.top + b.height) - both.top;
  for (int y = both.top; y < both.top + both.height; ++y)
    for (int x = both.left; x < both.left + both.width; ++x)
      both.pixels.push_back(a.contains(x, y) || b.contains(x, y) ? 1 : 0);
  return both;
}

/// Stretches an oriented box, at its own angle, over another's corners.
void extend(OrientedBox& box, const OrientedBox& other) {
  const float cos = std::cos(box.angle);
  const float sin = std::sin(box.angle);
  std::array low{-box.width / 2, -box.height / 2};
  std::array high{box.width / 2, box.height / 2};
  for (const auto& [x, y] : other.corners()) {
    const std::array along{(x - box.x) * cos + (y - box.y) * sin, (y - box.y) * cos - (x - box.x) * sin};
    low = {std::min(low[0], along[0]), std::min(low[1], along[1])};
    high = {std::max(high[0], along[0]), std::max(high[1], along[1])};
  }
  const float u = (low[0] + high[0]) / 2;
  const float v = (low[1] + high[1]) / 2;
  box = {box.x + u * cos - v * sin, box.y + u * sin + v * cos, high[0] - low[0], high[1] - low[1], box.angle};
}

void extend(Detection& object, const Detection& piece) {
  object.box = {std::min(object.box[0], piece.box[0]), std::min(object.box[1], piece.box[1]),
                std::max(object.box[2], piece.box[2]), std::max(object.box[3], piece.box[3])};
  if (object.mask && piece.mask) object.mask = joined(*object.mask, *piece.mask);
  if (object.xywhr && piece.xywhr) extend(*object.xywhr, *piece.xywhr);
  for (std::size_t i = 0; i < std::min(object.keypoints.size(), piece.keypoints.size()); ++i)
    if (piece.keypoints[i].score > object.keypoints[i].score) object.keypoints[i] = piece.keypoints[i];
}

/// Finds each sighting's `first`. Those of one region were told apart by suppression, and stay apart.
void link(std::span<Sighting> sightings, std::span<const Region> regions) {
  std::vector<std::vector<Sighting*>> seen(regions.size());
  for (Sighting& later : sightings) {
    later.first = &later;
    for (std::size_t other = 0; other < regions.size(); ++other) {
      const Region shared = shared_by(regions[later.region], regions[other]);
      if (other == later.region || shared.width <= 0 || shared.height <= 0) continue;
      for (const Sighting* earlier : seen[other])
        if (earlier->first < later.first && (later.cut || earlier->first->region != later.region) &&
            is_same_object(*earlier, later, shared))
          later.first = earlier->first;
    }
    seen[later.region].push_back(&later);
  }
}

bool has_maps(const Description& description) { return description.task == "semantic" || description.task == "matte"; }

}  // namespace

Tiles::Tiles(Size picture, const Tiling& tiling, const Description& description) : picture_(picture) {
  if (description.task == "classify")
    fail<InputError>("{} classifies whole pictures, so there is nothing to merge; leave out --tile",
                     description.source);
  const Size wanted = tiling.size.value_or(description.size.value());
  tile_ = {std::min(wanted.width, picture.width), std::min(wanted.height, picture.height)};
  lefts_ = tile_starts(picture.width, tile_.width, tiling.overlap);
  tops_ = tile_starts(picture.height, tile_.height, tiling.overlap);
  if (std::ssize(lefts_) * std::ssize(tops_) > limits::kTiles)
    fail<InputError>("a {} picture has more tiles of {} than the limit of {}; use a larger --tile-size or less overlap",
                     to_string(picture), to_string(wanted), limits::kTiles);
  for (const int top : tops_)
    for (const int left : lefts_) regions_.push_back({left, top, tile_.width, tile_.height});
  if (regions_.size() > 1 && !has_maps(description)) regions_.push_back({0, 0, picture.width, picture.height});
}

Result Tiles::merge(std::span<Result> results, const Description& description) const {
  if (results.size() == 1) return std::move(results[0]);
  if (!has_maps(description)) return merge_objects(results);

  Result merged{picture_.width, picture_.height};
  const auto paste = [&](auto member) {
    auto& whole = merged.*member;
    whole.resize(static_cast<std::size_t>(picture_.width) * picture_.height);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::size_t column = i % lefts_.size();
      const std::size_t row = i / lefts_.size();
      const int left = own_start(lefts_, column, tile_.width);
      const int width = own_start(lefts_, column + 1, tile_.width) - left;
      for (std::int64_t y = own_start(tops_, row, tile_.height); y < own_start(tops_, row + 1, tile_.height); ++y)
        std::copy_n((results[i].*member).begin() + (y - tops_[row]) * tile_.width + (left - lefts_[column]), width,
                    whole.begin() + y * picture_.width + left);
    }
  };
  if (description.task == "matte") {
    paste(&Result::matte);
  } else {
    paste(&Result::class_map);
    merged.classes = pipeline::class_shares(merged.class_map, description);
  }
  return merged;
}

Result Tiles::merge_objects(std::span<Result> results) const {
  // An object no larger than the tiles' overlap is whole in one of them, which shows it better than the picture does.
  const auto surely_whole = [](std::span<const int> starts, int tile) {
    return static_cast<float>(starts.size() > 1 ? tile - starts[1] : tile);
  };
  const auto is_small = [&](const Detection& found) {
    return found.box[2] - found.box[0] <= surely_whole(lefts_, tile_.width) &&
           found.box[3] - found.box[1] <= surely_whole(tops_, tile_.height);
  };
  Result merged{picture_.width, picture_.height};
  std::erase_if(results.back().detections, is_small);
  merged.truncated = std::ranges::any_of(results.first(results.size() - 1), &Result::truncated);

  std::vector<Sighting> sightings;
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (Detection& found : results[i].detections) {
      const bool cut = is_cut(found, regions_[i], picture_);
      sightings.push_back({std::move(found), i, cut});
    }
  }
  std::ranges::stable_sort(sightings, {}, [](const Sighting& one) { return std::pair(one.cut, -one.found.score); });
  link(sightings, regions_);
  for (const Sighting& piece : sightings)
    if (piece.first != &piece && piece.first->cut) extend(piece.first->found, piece.found);
  for (Sighting& one : sightings)
    if (one.first == &one) merged.detections.push_back(std::move(one.found));
  std::ranges::stable_sort(merged.detections, std::greater{}, &Detection::score);
  return merged;
}

}  // namespace lobula
