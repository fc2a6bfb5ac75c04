#include "stream/outputs/drawing.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "lobula/overlay.h"
#include "stream/common.h"

namespace lobula::stream {
namespace {

constexpr Colour kCalm{0, 200, 255};
constexpr Colour kAlerting{255, 40, 40};

void fill_with_mean(Picture& canvas, std::ptrdiff_t left, int top, std::ptrdiff_t right, int bottom) {
  std::array<std::int64_t, 3> sums{};
  for (int y = top; y < bottom; ++y)
    for (const std::uint8_t *pixel = canvas.row(y) + 3 * left, *end = canvas.row(y) + 3 * right; pixel < end;
         pixel += 3)
      for (int c = 0; c < 3; ++c) sums[c] += pixel[c];
  for (std::int64_t& sum : sums) sum /= (right - left) * (bottom - top);
  for (int y = top; y < bottom; ++y)
    for (std::uint8_t *pixel = canvas.row(y) + 3 * left, *end = canvas.row(y) + 3 * right; pixel < end; pixel += 3)
      for (int c = 0; c < 3; ++c) pixel[c] = sums[c];
}

/// A few flat cells, whatever the object's size: a smooth blur can be partly undone.
void blur(Picture& canvas, const std::array<float, 4>& box) {
  constexpr float kMargin = 0.1F;  // Of each side, since a box is seldom exact.
  constexpr int kCells = 6;
  const auto span = [&](float from, float to, int size) {
    const float margin = kMargin * (to - from);
    return std::pair<int, int>(std::clamp<float>(from - margin, 0, size), std::clamp<float>(to + margin + 1, 0, size));
  };
  if (!(box[0] <= box[2] && box[1] <= box[3])) return;
  const auto [left, right] = span(box[0], box[2], canvas.width());
  const auto [top, bottom] = span(box[1], box[3], canvas.height());
  const int cell = std::max(4, std::max(right - left, bottom - top) / kCells + 1);
  for (int y = top; y < bottom; y += cell)
    for (int x = left; x < right; x += cell)
      fill_with_mean(canvas, x, y, std::min(x + cell, right), std::min(y + cell, bottom));
}

Overlay::Look look_of(const Object& object, const VideoSettings& video) {
  const Detection& found = object.detection;
  Overlay::Look look{object.caption, object.colour};
  if (const auto own = video.class_colours.find(found.class_id); !look.colour && own != video.class_colours.end())
    look.colour = own->second;
  if (!look.caption.empty()) return look;
  look.caption =
      fmt::format("{}{} {:.2f}", object.track_id ? fmt::format("#{} ", *object.track_id) : "", found.name, found.score);
  for (const ClassScore& label : object.labels) look.caption += ' ' + label.name;
  return look;
}

}  // namespace

Picture draw_frame(const Frame& frame, const VideoSettings& video, const ClassSet& blurred, double scale) {
  const auto unscaled = [&](int pixels) { return static_cast<int>(std::ceil(pixels / scale)); };
  Picture canvas(frame.picture, PixelFormat::Rgb);
  Overlay overlay{.footer = video.clock ? local_time(frame.timestamp, "%F %T") : "",
                  .boxes = video.boxes && video.border > 0,
                  .captions = video.captions,
                  .thickness = unscaled(video.border),
                  .text_height = unscaled(video.text_size)};
  // Also those that are too small or too unsure to be reported.
  for (const Detection& found : frame.result.detections)
    if (video.blur && blurred.contains(found.class_id)) blur(canvas, found.box);
  Result shown = frame.result;
  shown.detections.clear();
  for (const Object& object : frame.objects) {
    if (video.blur && blurred.contains(object.detection.class_id)) blur(canvas, object.detection.box);
    shown.detections.push_back(object.detection);
    overlay.looks.push_back(look_of(object, video));
  }
  if (video.zones)
    for (const Region& region : frame.regions)
      overlay.paths.push_back(
          {region.points, region.alerting ? kAlerting : kCalm, fmt::format("{}: {}", region.name, region.count)});
  paint(canvas, shown, overlay);
  return canvas;
}

}  // namespace lobula::stream
