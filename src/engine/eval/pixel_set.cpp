#include "engine/eval/pixel_set.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace lobula::eval {
namespace {

/// COCO traces an outline on a grid this many times finer than the pixels.
constexpr std::int64_t kFineness = 5;

struct Point {
  std::int64_t x = 0;
  std::int64_t y = 0;
};

std::int64_t snap(double value) { return static_cast<std::int64_t>(std::trunc(value + 0.5)); }

/// An edge on the fine grid, in steps of one along its longer axis.
class Edge {
 public:
  Edge(Point a, Point b) : steep_(std::abs(b.y - a.y) > std::abs(b.x - a.x)) {
    if (steep_ ? a.y > b.y : a.x > b.x) std::swap(a, b);
    start_ = a;
    steps_ = steep_ ? b.y - a.y : b.x - a.x;
    if (steps_ > 0) slope_ = static_cast<double>(steep_ ? b.x - a.x : b.y - a.y) / static_cast<double>(steps_);
  }

  std::int64_t steps() const { return steps_; }
  Point at(std::int64_t step) const {
    const std::int64_t across =
        snap(static_cast<double>(steep_ ? start_.x : start_.y) + slope_ * static_cast<double>(step));
    return steep_ ? Point{across, start_.y + step} : Point{start_.x + step, across};
  }

 private:
  bool steep_;
  Point start_;
  std::int64_t steps_ = 0;
  double slope_ = 0;
};

/// Wherever the edge passes the middle of a column, adds the number of the first pixel below it.
void add_crossings(const Edge& edge, Size picture, std::vector<std::int64_t>& crossings) {
  constexpr std::int64_t kMiddle = kFineness / 2;
  for (std::int64_t step = 0; step < edge.steps(); ++step) {
    const Point from = edge.at(step);
    const Point to = edge.at(step + 1);
    const std::int64_t x = std::min(from.x, to.x);
    if (from.x == to.x || x < 0 || x % kFineness != kMiddle || x / kFineness >= picture.width) continue;
    const std::int64_t row = (std::min(from.y, to.y) + kMiddle) / kFineness;
    crossings.push_back(x / kFineness * picture.height + std::clamp<std::int64_t>(row, 0, picture.height));
  }
}

}  // namespace

PixelSet PixelSet::from_runs(std::span<const std::int64_t> runs, Size picture) {
  const std::int64_t pixels = std::int64_t{picture.width} * picture.height;
  PixelSet set;
  std::int64_t at = 0;
  for (std::size_t i = 0; i < runs.size(); at += runs[i++]) {
    if (runs[i] < 0 || runs[i] > pixels - at)
      fail<InputError>("the runs of its mask do not fit the {} picture", to_string(picture));
    if (i % 2 == 1 && runs[i] > 0) set.runs_.push_back({at, at + runs[i]});
  }
  if (at != pixels) fail<InputError>("the runs of its mask do not fill the {} picture", to_string(picture));
  return set;
}

// A character holds five bits of a signed number, the lowest first, and a sixth if more follow. From the fourth on, a
// number is the change from the run before the last.
PixelSet PixelSet::from_text(std::string_view counts, Size picture) {
  constexpr int kMostBits = 30;
  std::vector<std::int64_t> runs;
  std::int64_t number = 0;
  int bits = 0;
  for (const char letter : counts) {
    const std::int64_t digit = letter - '0';
    if (digit < 0 || digit > 63 || bits > kMostBits) fail<InputError>("its mask's counts are not COCO's encoding");
    number |= (digit & 31) << bits;
    bits += 5;
    if (digit >= 32) continue;
    if (digit >= 16) number -= std::int64_t{1} << bits;
    runs.push_back(number + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    number = bits = 0;
  }
  return from_runs(runs, picture);
}

PixelSet PixelSet::from_polygon(std::span<const double> corners, Size picture) {
  if (corners.size() % 2 != 0) fail<InputError>("its polygon has {} numbers, which is odd", corners.size());
  const double reach = 4.0 * std::max(picture.width, picture.height);
  for (const double value : corners)
    if (const bool near = std::abs(value) <= reach; !near)
      fail<InputError>("its polygon has a corner at {}, far outside the {} picture", value, to_string(picture));

  const auto corner = [&](std::size_t i) {
    return Point{snap(kFineness * corners[i % corners.size()]), snap(kFineness * corners[(i + 1) % corners.size()])};
  };
  std::vector<std::int64_t> crossings;
  for (std::size_t i = 0; i < corners.size(); i += 2) add_crossings({corner(i), corner(i + 2)}, picture, crossings);
  std::ranges::sort(crossings);
  PixelSet set;
  for (std::size_t i = 0; i + 1 < crossings.size(); i += 2)
    if (crossings[i] < crossings[i + 1]) set.runs_.push_back({crossings[i], crossings[i + 1]});
  return set;
}

std::int64_t PixelSet::area() const {
  std::int64_t area = 0;
  for (const Run& run : runs_) area += run.end - run.begin;
  return area;
}

std::int64_t PixelSet::shared_with(const PixelSet& other) const {
  std::int64_t shared = 0;
  for (auto a = runs_.begin(), b = other.runs_.begin(); a != runs_.end() && b != other.runs_.end();) {
    shared += std::max<std::int64_t>(std::min(a->end, b->end) - std::max(a->begin, b->begin), 0);
    ++(a->end < b->end ? a : b);
  }
  return shared;
}

void PixelSet::add(const PixelSet& other) {
  std::vector<Run> all(runs_.size() + other.runs_.size());
  std::ranges::merge(runs_, other.runs_, all.begin(), {}, &Run::begin, &Run::begin);
  runs_.clear();
  for (const Run& run : all) {
    if (runs_.empty() || runs_.back().end < run.begin) runs_.push_back(run);
    runs_.back().end = std::max(runs_.back().end, run.end);
  }
}

}  // namespace lobula::eval
