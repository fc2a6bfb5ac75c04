#include "stream/outputs/canvas.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace lobula::stream {

double scale_to_fit(Size picture, Size room) {
  return std::min(1.0 * room.width / picture.width, 1.0 * room.height / picture.height);
}

Canvas::Canvas(Size size, int cells, int columns) : picture_(size.width, size.height), cells_(cells) {
  if (columns == 0) columns = static_cast<int>(std::ceil(std::sqrt(cells)));
  const int width = size.width / columns;
  const int height = size.height / ((cells + columns - 1) / columns);
  for (int i = 0; i < cells; ++i) cells_[i].area = {i % columns * width, i / columns * height, width, height};
}

void Canvas::place(const Picture& picture, int cell) {
  auto& [area, held, scaler] = cells_.at(cell);
  const Size size{picture.width(), picture.height()};
  if (std::exchange(held, size) != size)
    for (int y = area.top; y < area.top + area.height; ++y)
      std::fill_n(picture_.row(y) + std::ptrdiff_t{3} * area.left, 3 * area.width, 0);
  const double scale = scale_to_fit(size, {area.width, area.height});
  const auto width = static_cast<int>(std::lround(size.width * scale));
  const auto height = static_cast<int>(std::lround(size.height * scale));
  if (width == 0 || height == 0) return;
  scaler.convert(video_frame_of(picture), video_frame_of(picture_),
                 Area{area.left + (area.width - width) / 2, area.top + (area.height - height) / 2, width, height});
}

}  // namespace lobula::stream
