#include "lobula/draw.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "vision/drawing/text.h"

namespace lobula {
namespace {

using Colour = std::array<std::uint8_t, 3>;

/// In pixels. `right` and `bottom` are the first that lie outside.
struct Rectangle {
  int left;
  int top;
  int right;
  int bottom;

  bool overlaps(const Rectangle& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

/// Hues a golden section of the circle apart, so that classes with close numbers differ most.
Colour class_colour(int class_id) {
  const double hue = 6 * std::fmod(0.58 + 0.6180339887 * static_cast<unsigned>(class_id), 1.0);
  const auto channel = [hue](double offset) {
    const double sector = std::fmod(offset + hue, 6.0);
    return static_cast<std::uint8_t>(245 - 215 * std::clamp(std::min(sector, 4 - sector), 0.0, 1.0));
  };
  return {channel(5), channel(3), channel(1)};
}

/// Black or white, whichever reads better on the background.
int ink_level(const Colour& background) {
  return 299 * background[0] + 587 * background[1] + 114 * background[2] > 130'000 ? 0 : 255;
}

/// At least one pixel, and inside the picture whatever the numbers are.
Rectangle covered_pixels(const std::array<float, 4>& box, const Picture& canvas) {
  const auto nearest = [](double value, int low, int high) {
    return static_cast<int>(std::lround(std::fmin(std::fmax(value, low), high)));
  };
  const int left = nearest(box[0], 0, canvas.width() - 1);
  const int top = nearest(box[1], 0, canvas.height() - 1);
  return {left, top, nearest(box[2], left + 1, canvas.width()), nearest(box[3], top + 1, canvas.height())};
}

void fill(Picture& canvas, const Rectangle& area, const Colour& colour) {
  for (int y = area.top; y < area.bottom; ++y)
    for (std::ptrdiff_t x = area.left; x < area.right; ++x) std::ranges::copy(colour, canvas.row(y) + 3 * x);
}

void outline(Picture& canvas, const Rectangle& box, int thickness, const Colour& colour) {
  thickness = std::min({thickness, box.right - box.left, box.bottom - box.top});
  fill(canvas, {box.left, box.top, box.right, box.top + thickness}, colour);
  fill(canvas, {box.left, box.bottom - thickness, box.right, box.bottom}, colour);
  fill(canvas, {box.left, box.top, box.left + thickness, box.bottom}, colour);
  fill(canvas, {box.right - thickness, box.top, box.right, box.bottom}, colour);
}

/// Above the box if that is free, else the first free place along its top and bottom edges.
Rectangle place_label(const Picture& canvas, const Picture& text, const Rectangle& box,
                      const std::vector<Rectangle>& taken) {
  const auto at = [&](int wanted_top) {
    const int left = std::min(box.left, canvas.width() - text.width());
    const int top = std::clamp(wanted_top, 0, canvas.height() - text.height());
    return Rectangle{left, top, left + text.width(), top + text.height()};
  };
  for (const int top : {box.top - text.height(), box.top, box.bottom - text.height(), box.bottom}) {
    const Rectangle place = at(top);
    if (std::ranges::none_of(taken, [&](const Rectangle& other) { return place.overlaps(other); })) return place;
  }
  return at(box.top - text.height());
}

void paint_label(Picture& canvas, const Rectangle& place, const Picture& text, const Colour& background) {
  const int ink = ink_level(background);
  for (int y = 0; y < text.height(); ++y) {
    std::uint8_t* to = canvas.row(place.top + y) + std::ptrdiff_t{3} * place.left;
    for (const int cover : std::span(text.row(y), text.width()))
      for (const int level : background) *to++ = (ink * cover + level * (255 - cover) + 127) / 255;
  }
}

}  // namespace

Picture draw(const PictureView& picture, const Result& result) {
  Picture canvas(picture, PixelFormat::Rgb);
  // Sizes follow the picture's, so that labels stay readable when it is scaled to fit a screen.
  const auto extent = static_cast<int>(std::sqrt(canvas.width() * canvas.height()));
  const int thickness = std::max(2, extent / 300);
  const int text_height = std::min(std::max(16, extent / 36), canvas.height());

  std::vector<Picture> texts;
  std::vector<Rectangle> places;
  for (const Detection& detection : result.detections) {
    const Rectangle box = covered_pixels(detection.box, canvas);
    outline(canvas, box, thickness, class_colour(detection.class_id));
    const std::string label = fmt::format("{} {:.2f}", detection.name, detection.score);
    texts.push_back(render_text(label, text_height, canvas.width()));
    places.push_back(place_label(canvas, texts.back(), box, places));
  }
  // Labels lie over all boxes, and the best detection's over all others.
  for (std::size_t i = texts.size(); i-- > 0;)
    paint_label(canvas, places[i], texts[i], class_colour(result.detections[i].class_id));
  return canvas;
}

}  // namespace lobula
