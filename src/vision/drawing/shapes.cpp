#include "vision/drawing/shapes.h"

#include <algorithm>
#include <cmath>

namespace lobula {
namespace {

constexpr float kTint = 0.45F;

/// A skeleton is a list of paths, each through some of the points.
using Paths = std::vector<std::vector<int>>;

const Paths& skeleton_of(std::size_t points) {
  static const Paths kNone;
  static const Paths kCoco{{3, 1, 0, 2, 4}, {9, 7, 5, 6, 8, 10}, {5, 11, 13, 15}, {6, 12, 14, 16}, {11, 12}};
  static const Paths kOpenPose{{16, 14, 0, 15, 17}, {0, 1}, {4, 3, 2, 1, 5, 6, 7}, {10, 9, 8, 1, 11, 12, 13}};
  static const Paths kBody25{{17, 15, 0, 16, 18},
                             {0, 1, 8},
                             {4, 3, 2, 1, 5, 6, 7},
                             {23, 22, 11, 10, 9, 8},
                             {20, 19, 14, 13, 12, 8},
                             {11, 24},
                             {14, 21}};
  return points == 17 ? kCoco : points == 18 ? kOpenPose : points == 25 ? kBody25 : kNone;
}

void blend(Picture& canvas, std::ptrdiff_t x, int y, const Colour& colour, float cover) {
  std::uint8_t* level = canvas.row(y) + 3 * x;
  for (const float paint : colour) {
    *level = static_cast<std::uint8_t>(std::lrint(std::lerp(static_cast<float>(*level), paint, cover)));
    ++level;
  }
}

int within(double value, int size) { return static_cast<int>(std::fmin(std::fmax(value, 0), size)); }

}  // namespace

Colour class_colour(int class_id) {
  const double hue = 6 * std::fmod(0.58 + 0.6180339887 * static_cast<unsigned>(class_id), 1.0);
  const auto channel = [hue](double offset) {
    const double sector = std::fmod(offset + hue, 6.0);
    return static_cast<std::uint8_t>(245 - 215 * std::clamp(std::min(sector, 4 - sector), 0.0, 1.0));
  };
  return {channel(5), channel(3), channel(1)};
}

void paint_line(Picture& canvas, std::array<float, 2> from, std::array<float, 2> to, float width,
                const Colour& colour) {
  const double dx = double{to[0]} - from[0];
  const double dy = double{to[1]} - from[1];
  const double reach = width / 2 + 0.5;
  const double squared_length = std::max(dx * dx + dy * dy, 1e-12);
  const int bottom = within(std::max(from[1], to[1]) + reach + 1, canvas.height());
  for (int y = within(std::min(from[1], to[1]) - reach, canvas.height()); y < bottom; ++y) {
    const double down = y + 0.5 - from[1];
    // Only the part of the line that is within reach of this row.
    const auto x_at = [&](double level, double flat) {
      return from[0] + dx * (std::abs(dy) < 1 ? flat : std::clamp(level / dy, 0.0, 1.0));
    };
    const auto [left, right] = std::minmax({x_at(down - reach, 0), x_at(down + reach, 1)});
    for (int x = within(left - reach, canvas.width()); x < within(right + reach + 1, canvas.width()); ++x) {
      const double across = x + 0.5 - from[0];
      const double part = std::clamp((across * dx + down * dy) / squared_length, 0.0, 1.0);
      const double cover = reach - std::hypot(across - part * dx, down - part * dy);
      if (cover > 0) blend(canvas, x, y, colour, static_cast<float>(std::min(cover, 1.0)));
    }
  }
}

void paint_mask(Picture& canvas, const Mask& mask, const Colour& colour) {
  const int right = within(1.0 * mask.left + mask.width, canvas.width());
  const int bottom = within(1.0 * mask.top + mask.height, canvas.height());
  for (int y = std::max(mask.top, 0); y < bottom; ++y) {
    for (int x = std::max(mask.left, 0); x < right; ++x) {
      if (!mask.contains(x, y)) continue;
      const bool inner =
          mask.contains(x - 1, y) && mask.contains(x + 1, y) && mask.contains(x, y - 1) && mask.contains(x, y + 1);
      blend(canvas, x, y, colour, inner ? kTint : 1);
    }
  }
}

void paint_keypoints(Picture& canvas, std::span<const Keypoint> points, float width) {
  // OpenPose's scores are the heights of peaks, and 0 where it found none. The others' are probabilities.
  const float least = points.size() == 18 || points.size() == 25 ? 0 : 0.5F;
  const auto is_visible = [&](const Keypoint& point) { return point.score.value_or(1) > least; };
  for (const std::vector<int>& path : skeleton_of(points.size())) {
    for (std::size_t i = 1; i < path.size(); ++i) {
      const Keypoint& a = points[path[i - 1]];
      const Keypoint& b = points[path[i]];
      if (is_visible(a) && is_visible(b)) paint_line(canvas, {a.x, a.y}, {b.x, b.y}, width, class_colour(path[i]));
    }
  }
  for (int i = 0; i < std::ssize(points); ++i) {
    const std::array place{points[i].x, points[i].y};
    if (is_visible(points[i])) paint_line(canvas, place, place, 2 * width, class_colour(i));
  }
}

void paint_class_map(Picture& canvas, std::span<const std::int32_t> map) {
  std::int32_t held = 0;
  Colour colour = class_colour(held);
  auto next = map.begin();
  for (int y = 0; y < canvas.height(); ++y) {
    for (int x = 0; x < canvas.width(); ++x, ++next) {
      if (*next != held) colour = class_colour(held = *next);
      blend(canvas, x, y, colour, kTint);
    }
  }
}

void paint_matte(Picture& canvas, std::span<const float> matte) {
  constexpr Colour kScreen{0, 177, 64};
  auto next = matte.begin();
  for (int y = 0; y < canvas.height(); ++y)
    for (int x = 0; x < canvas.width(); ++x)
      blend(canvas, x, y, kScreen, 1 - std::fmin(std::fmax(*next++, 0.0F), 1.0F));
}

}  // namespace lobula
