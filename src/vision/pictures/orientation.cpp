#include "vision/pictures/orientation.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "vision/pictures/codecs.h"

namespace lobula {

int exif_orientation(std::span<const std::uint8_t> exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  std::string block(exif.begin(), exif.end());
  if (!block.starts_with(kPrefix)) block.insert(0, kPrefix);

  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Size upright_size(std::int64_t width, std::int64_t height, int orientation) {
  check_picture_size(width, height);
  if (orientation >= 5) std::swap(width, height);
  return {static_cast<int>(width), static_cast<int>(height)};
}

Picture make_upright(Picture stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;

  const std::ptrdiff_t pixel = bytes_per_pixel(stored.format());
  const std::uint8_t* origin =
      stored.row(from_bottom ? stored.height() - 1 : 0) + (from_right ? stored.pitch() - pixel : 0);
  std::ptrdiff_t step_x = from_right ? -pixel : pixel;
  std::ptrdiff_t step_y = from_bottom ? -stored.pitch() : stored.pitch();
  if (transposed) std::swap(step_x, step_y);

  Picture upright(transposed ? stored.height() : stored.width(), transposed ? stored.width() : stored.height(),
                  stored.format());
  constexpr int kStrip = 64;  // Columns at a time, so that the rows a transposition reads stay in the cache.
  for (int left = 0; left < upright.width(); left += kStrip) {
    const int right = std::min(left + kStrip, upright.width());
    for (int y = 0; y < upright.height(); ++y) {
      std::uint8_t* row = upright.row(y);
      for (int x = left; x < right; ++x) {
        const std::uint8_t* from = origin + y * step_y + x * step_x;
        if (pixel == 1)
          row[x] = *from;
        else
          std::memcpy(row + x * pixel, from, 3);
      }
    }
  }
  return upright;
}

}  // namespace lobula
