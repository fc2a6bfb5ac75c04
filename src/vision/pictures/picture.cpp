#include "lobula/picture.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/limits.h"
#include "vision/pictures/codecs.h"

namespace lobula {
namespace {

void convert_row(const std::uint8_t* from, PixelFormat from_format, std::uint8_t* to, PixelFormat to_format,
                 std::ptrdiff_t width) {
  if (from_format == to_format) {
    std::copy_n(from, width * bytes_per_pixel(to_format), to);
  } else if (from_format == PixelFormat::Grey) {
    for (std::ptrdiff_t x = 0; x < width; ++x) std::fill_n(to + 3 * x, 3, from[x]);
  } else if (to_format == PixelFormat::Grey) {
    // BT.601 in 15 bits of fixed point, as OpenCV has it.
    const int red = from_format == PixelFormat::Rgb ? 0 : 2;
    for (std::ptrdiff_t x = 0; x < width; ++x, from += 3)
      to[x] = (9798 * from[red] + 19235 * from[1] + 3735 * from[2 - red] + (1 << 14)) >> 15;
  } else {
    for (std::ptrdiff_t x = 0; x < width; ++x) std::reverse_copy(from + 3 * x, from + 3 * x + 3, to + 3 * x);
  }
}

}  // namespace

void check_picture_size(std::int64_t width, std::int64_t height) {
  if (width <= 0 || height <= 0) fail<InputError>("a picture of {}x{} has no pixels", width, height);
  if (width > limits::kPicturePixels / height)
    fail<InputError>("a picture of {}x{} is over the limit of {} pixels; scale it down or cut it into tiles", width,
                     height, limits::kPicturePixels);
}

void validate(const PictureView& picture) {
  check_picture_size(picture.width, picture.height);
  if (picture.pixels == nullptr) fail<InputError>("the picture's pointer to its pixels is null");
  const int row_bytes = picture.width * bytes_per_pixel(picture.format);
  if (picture.pitch < row_bytes)
    fail<InputError>("the picture's pitch is {} bytes, but a row of {} pixels takes {}; check the pitch and format",
                     picture.pitch, picture.width, row_bytes);
}

Picture::Picture(int width, int height, PixelFormat format) : width_(width), height_(height), format_(format) {
  check_picture_size(width, height);
  storage_ = Tensor(DataType::UInt8, {height, pitch()});
}

Picture::Picture(const PictureView& source, PixelFormat format) : Picture(source.width, source.height, format) {
  validate(source);
  for (int y = 0; y < height_; ++y) convert_row(source.row(y), source.format, row(y), format, width_);
}

Picture::Picture(const Picture& other) {
  if (other.width_ > 0) *this = Picture(other.view(), other.format_);
}

Picture::Picture(Picture&& other) noexcept
    : width_(std::exchange(other.width_, 0)),
      height_(std::exchange(other.height_, 0)),
      format_(other.format_),
      storage_(std::move(other.storage_)) {}

Picture& Picture::operator=(Picture other) noexcept {
  width_ = other.width_;
  height_ = other.height_;
  format_ = other.format_;
  storage_ = std::move(other.storage_);
  return *this;
}

}  // namespace lobula
