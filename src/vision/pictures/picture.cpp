#include "lobula/picture.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "backend/cuda/memory.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/limits.h"
#include "vision/pictures/codecs.h"
#include "vision/pictures/layout.h"

namespace lobula {
namespace {

void convert_row(const ops::Frame& from, int y, PixelFormat format, std::uint8_t* to) {
  const int step = bytes_per_pixel(format);
  const int red = format == PixelFormat::Bgr || format == PixelFormat::Bgra ? 2 : 0;
  for (int x = 0; x < from.width; ++x, to += step) {
    const auto [r, g, b] = from.rgb(x, y);
    if (step == 1) {
      *to = (9798 * r + 19235 * g + 3735 * b + (1 << 14)) >> 15;  // BT.601 in 15 bits of fixed point, as in OpenCV.
      continue;
    }
    to[red] = r;
    to[1] = g;
    to[2 - red] = b;
    if (step == 4) to[3] = 255;
  }
}

/// Returns the address of the copy.
const std::uint8_t* download(std::span<const std::byte> bytes, Stream stream, std::vector<std::byte>& copy) {
  if (bytes.empty()) return nullptr;
  const int gpu = cuda::gpu_holding(bytes);
  copy.resize(bytes.size());
  cuda::download(gpu, stream, bytes.data(), copy);
  return reinterpret_cast<const std::uint8_t*>(copy.data());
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
  const std::int64_t row_bytes = picture.format == PixelFormat::Nv12 ? round_up(picture.width, 2)
                                                                     : picture.width * bytes_per_pixel(picture.format);
  if (picture.pitch < row_bytes)
    fail<InputError>("the picture's pitch is {} bytes, but a row of {} pixels takes {}; check the pitch and format",
                     picture.pitch, picture.width, row_bytes);
  constexpr std::ptrdiff_t kLargestPitch = std::numeric_limits<std::int32_t>::max();
  if (picture.pitch > kLargestPitch)
    fail<InputError>("a picture's rows are {} bytes apart, which is over 2 GiB; copy them closer", picture.pitch);
  if (picture.format != PixelFormat::PlanarRgb) return;
  const std::ptrdiff_t planes = picture.plane_pitch != 0 ? picture.plane_pitch : picture.pitch * picture.height;
  if (planes < 0 || planes > kLargestPitch / 2)
    fail<InputError>("a picture's planes are {} bytes apart, where up to 1 GiB is possible; check plane_pitch", planes);
}

Picture::Picture(int width, int height, PixelFormat format) : width_(width), height_(height), format_(format) {
  check_picture_size(width, height);
  if (format == PixelFormat::Nv12 || format == PixelFormat::PlanarRgb)
    fail<InputError>("a Picture cannot have planes; choose Rgb, or point a PictureView at your own pixels");
  storage_ = Tensor(DataType::UInt8, {height, pitch()});
}

Picture::Picture(const PictureView& source, PixelFormat format) : Picture(source.width, source.height, format) {
  validate(source);
  PictureView host = source;
  std::array<std::vector<std::byte>, 2> planes;
  if (source.memory == Memory::Gpu) {
    host.pixels = download(pixel_bytes_of(source), source.stream, planes[0]);
    host.chroma = download(chroma_bytes_of(source), source.stream, planes[1]);
  }
  const ops::Frame frame = frame_of(host);
  for (int y = 0; y < height_; ++y) {
    if (host.format == format) {
      std::copy_n(host.row(y), pitch(), row(y));
    } else {
      convert_row(frame, y, format, row(y));
    }
  }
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
