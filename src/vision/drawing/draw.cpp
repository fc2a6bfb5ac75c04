#include "lobula/draw.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "base/fail.h"
#include "vision/drawing/shapes.h"
#include "vision/drawing/text.h"

namespace lobula {
namespace {

constexpr std::size_t kMostLabels = 40;  // More would hide the picture, so a list counts each class.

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

/// Lines of text with their classes' colours.
using Legend = std::vector<std::pair<std::string, int>>;

/// Down from the top left corner, as far as there is room.
void paint_legend(Picture& canvas, const Legend& legend, int text_height) {
  int top = 0;
  for (const auto& [line, class_id] : legend) {
    if (top + text_height > canvas.height()) break;
    const Picture text = render_text(line, text_height, canvas.width());
    paint_label(canvas, {0, top, text.width(), top + text.height()}, text, class_colour(class_id));
    top += text_height;
  }
}

Legend legend_of(const Result& result) {
  Legend legend;
  for (const auto& [id, name, score] : result.classes)
    legend.emplace_back(
        result.class_map.empty() ? fmt::format("{} {:.2f}", name, score) : fmt::format("{} {:.0f}%", name, 100 * score),
        id);
  if (result.detections.size() <= kMostLabels) return legend;
  std::map<std::pair<int, std::string>, int> counts;
  for (const Detection& found : result.detections) ++counts[{found.class_id, found.name}];
  for (const auto& [kind, count] : counts) legend.emplace_back(fmt::format("{} x {}", count, kind.second), kind.first);
  return legend;
}

void paint_maps(Picture& canvas, const Result& result) {
  const auto is_there = [&](std::size_t pixels) {
    if (pixels != 0 && pixels != static_cast<std::size_t>(canvas.width()) * canvas.height())
      fail<InputError>("a map of {} pixels cannot be drawn on a {}x{} picture; give the picture that it was made from",
                       pixels, canvas.width(), canvas.height());
    return pixels != 0;
  };
  if (is_there(result.class_map.size())) paint_class_map(canvas, result.class_map);
  if (is_there(result.matte.size())) paint_matte(canvas, result.matte);
  // The best object's mask lies over the others.
  for (auto found = result.detections.rbegin(); found != result.detections.rend(); ++found)
    if (const std::optional<Mask>& mask = found->mask) paint_mask(canvas, *mask, class_colour(found->class_id));
}

void paint_object(Picture& canvas, const Detection& found, int thickness, const Colour& colour) {
  const auto width = static_cast<float>(thickness);
  if (found.xywhr) {
    const auto corners = found.xywhr->corners();
    for (std::size_t i = 0; i < 4; ++i)
      paint_line(canvas, corners.at(i), corners.at((i + 1) % 4), 0.7F * width, colour);
  } else {
    outline(canvas, covered_pixels(found.box, canvas), thickness, colour);
  }
  paint_keypoints(canvas, found.keypoints, width);
}

void paint_path(Picture& canvas, const Overlay::Path& path, int thickness, int text_height) {
  const std::size_t count = path.points.size();
  for (std::size_t i = count > 2 ? 0 : 1; i < count; ++i)
    paint_line(canvas, path.points[(i + count - 1) % count], path.points[i], static_cast<float>(thickness),
               path.colour);
  if (count == 0 || path.caption.empty()) return;
  const auto [x, y] = path.points.front();
  const Picture text = render_text(path.caption, text_height, canvas.width());
  paint_label(canvas, place_label(canvas, text, covered_pixels({x, y, x, y}, canvas), {}), text, path.colour);
}

}  // namespace

void paint(Picture& canvas, const Result& result, const Overlay& overlay) {
  if (canvas.format() != PixelFormat::Rgb || canvas.width() == 0)
    fail<InputError>("only an Rgb picture can be painted on; convert it with Picture(view, PixelFormat::Rgb)");
  // Sizes follow the picture's, so that labels stay readable when it is scaled to fit a screen.
  const auto extent = static_cast<int>(std::sqrt(canvas.width() * canvas.height()));
  const int thickness = overlay.thickness > 0 ? overlay.thickness : std::max(2, extent / 300);
  const int text_height =
      std::min(overlay.text_height > 0 ? overlay.text_height : std::max(16, extent / 36), canvas.height());

  paint_maps(canvas, result);
  for (const Overlay::Path& path : overlay.paths) paint_path(canvas, path, thickness, text_height);
  std::vector<Picture> texts;
  std::vector<Rectangle> places;
  std::vector<Colour> colours;
  for (std::size_t i = 0; i < result.detections.size(); ++i) {
    const Detection& found = result.detections[i];
    Overlay::Look look = i < overlay.looks.size() ? overlay.looks[i] : Overlay::Look{};
    colours.push_back(look.colour.value_or(class_colour(found.class_id)));
    if (overlay.boxes) paint_object(canvas, found, thickness, colours.back());
    if (!overlay.captions || result.detections.size() > kMostLabels) continue;
    if (look.caption.empty()) look.caption = fmt::format("{} {:.2f}", found.name, found.score);
    texts.push_back(render_text(look.caption, text_height, canvas.width()));
    places.push_back(place_label(canvas, texts.back(), covered_pixels(found.box, canvas), places));
  }
  // Labels lie over all boxes, and the best detection's over all others.
  for (std::size_t i = texts.size(); i-- > 0;) paint_label(canvas, places[i], texts[i], colours[i]);
  if (overlay.captions) paint_legend(canvas, legend_of(result), text_height);
  if (overlay.footer.empty()) return;
  const Picture text = render_text(overlay.footer, text_height, canvas.width());
  paint_label(canvas, {0, canvas.height() - text_height, text.width(), canvas.height()}, text, {0, 0, 0});
}

Picture draw(const PictureView& picture, const Result& result) {
  Picture canvas(picture, PixelFormat::Rgb);
  paint(canvas, result);
  return canvas;
}

}  // namespace lobula
