#include "vision/pictures/layout.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace lobula {
namespace {

std::int32_t plane_pitch_of(const PictureView& picture) {
  return static_cast<std::int32_t>(picture.plane_pitch != 0 ? picture.plane_pitch : picture.pitch * picture.height);
}

std::array<std::int32_t, 3> channel_offsets(const PictureView& picture) {
  switch (picture.format) {
    case PixelFormat::Bgr:
    case PixelFormat::Bgra: return {2, 1, 0};
    case PixelFormat::Grey:
    case PixelFormat::Nv12: return {0, 0, 0};
    case PixelFormat::PlanarRgb: return {0, plane_pitch_of(picture), 2 * plane_pitch_of(picture)};
    case PixelFormat::Rgb:
    case PixelFormat::Rgba: break;
  }
  return {0, 1, 2};
}

ops::YuvMatrix matrix_of(YuvColours colours) {
  const auto fixed = [](std::int32_t black, double luma, double red_v, double green_u, double green_v, double blue_u) {
    const auto bits = [](double x) { return static_cast<std::int32_t>(std::lround(x * (1 << 20))); };
    return ops::YuvMatrix{black, bits(luma), bits(red_v), bits(green_u), bits(green_v), bits(blue_u)};
  };
  switch (colours) {
    case YuvColours::Bt709: return fixed(16, 1.164384, 1.792741, -0.213249, -0.532909, 2.112402);
    case YuvColours::Bt601Full: return fixed(0, 1, 1.402, -0.344136, -0.714136, 1.772);
    case YuvColours::Bt709Full: return fixed(0, 1, 1.5748, -0.187324, -0.468124, 1.8556);
    case YuvColours::Bt601: break;
  }
  return fixed(16, 1.164, 1.596, -0.391, -0.813, 2.018);  // Rounded as OpenCV has them.
}

}  // namespace

ops::Frame frame_of(const PictureView& picture) {
  ops::Frame frame{.pixels = reinterpret_cast<std::uintptr_t>(picture.pixels),
                   .width = picture.width,
                   .height = picture.height,
                   .pitch = static_cast<std::int32_t>(picture.pitch),
                   .pixel_bytes = bytes_per_pixel(picture.format),
                   .channel_offsets = channel_offsets(picture)};
  if (picture.format != PixelFormat::Nv12) return frame;
  frame.chroma = reinterpret_cast<std::uintptr_t>(chroma_bytes_of(picture).data());
  frame.matrix = matrix_of(picture.colours);
  return frame;
}

std::span<const std::byte> pixel_bytes_of(const PictureView& picture) {
  const std::ptrdiff_t last_plane = picture.format == PixelFormat::PlanarRgb ? channel_offsets(picture)[2] : 0;
  const std::uint8_t* last_row = picture.row(picture.height - 1) + last_plane;
  return std::as_bytes(std::span(picture.pixels, last_row + picture.width * bytes_per_pixel(picture.format)));
}

std::span<const std::byte> chroma_bytes_of(const PictureView& picture) {
  if (picture.format != PixelFormat::Nv12) return {};
  const std::uint8_t* first = picture.chroma != nullptr ? picture.chroma : picture.row(picture.height);
  return std::as_bytes(std::span(first, (picture.height - 1) / 2 * picture.pitch + round_up(picture.width, 2)));
}

}  // namespace lobula
