#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lobula/memory.h"
#include "lobula/options.h"
#include "lobula/tensor.h"

namespace lobula {

/// The order of a pixel's bytes. Each channel has 8 bits.
enum class PixelFormat : std::uint8_t {
  Rgb,
  Bgr,
  Grey,
  Rgba,  ///< The fourth byte is ignored.
  Bgra,
  Nv12,       ///< A plane of Y, and one of U and V in turn, with a pair for each 2x2 pixels.
  PlanarRgb,  ///< A plane of red, one of green and one of blue, as in a 3 x height x width tensor.
};

/// For a format with planes, in the first.
constexpr int bytes_per_pixel(PixelFormat format) {
  if (format == PixelFormat::Rgb || format == PixelFormat::Bgr) return 3;
  return format == PixelFormat::Rgba || format == PixelFormat::Bgra ? 4 : 1;
}

/// What Y, U and V mean. HD video is mostly Bt709, and a JPEG Bt601Full. Y is from 16 to 235, unless its range is full.
enum class YuvColours : std::uint8_t { Bt601, Bt709, Bt601Full, Bt709Full };

/// Pixels that someone else owns, top row first.
struct PictureView {
  const std::uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  std::ptrdiff_t pitch = 0;  ///< Bytes from one row to the next, in every plane: at least width * bytes_per_pixel().
  PixelFormat format = PixelFormat::Rgb;
  Memory memory = Memory::Host;
  Stream stream =
      nullptr;  ///< For Gpu: the pixels are read after the work that is queued here at the time of the call.
  const std::uint8_t* chroma = nullptr;  ///< Nv12's second plane. By default it follows the last row of the first.
  YuvColours colours = YuvColours::Bt601;
  std::ptrdiff_t plane_pitch = 0;  ///< PlanarRgb's bytes from one plane to the next. By default, pitch * height.

  const std::uint8_t* row(int y) const { return pixels + y * pitch; }
};

/// Throws InputError for a view with no pixels, with overlapping rows, or past the limit on pixels.
void validate(const PictureView& picture);

/// A picture that owns its pixels, in host memory, with no gap between rows. A copy has pixels of its own.
class Picture {
 public:
  Picture() = default;
  /// Black. Throws InputError for an empty size, for a format with planes, and past the limit on pixels.
  Picture(int width, int height, PixelFormat format = PixelFormat::Rgb);
  /// Copies the pixels, from a GPU too, converting them to `format`.
  Picture(const PictureView& source, PixelFormat format);

  Picture(const Picture& other);
  Picture(Picture&& other) noexcept;
  Picture& operator=(Picture other) noexcept;
  ~Picture() = default;

  int width() const { return width_; }
  int height() const { return height_; }
  PixelFormat format() const { return format_; }
  std::ptrdiff_t pitch() const { return std::ptrdiff_t{width_} * bytes_per_pixel(format_); }

  std::uint8_t* row(int y) { return reinterpret_cast<std::uint8_t*>(storage_.bytes().data()) + y * pitch(); }
  const std::uint8_t* row(int y) const { return view().row(y); }

  /// Valid while the pixels live. Moving the picture keeps them where they are.
  PictureView view() const {
    return {reinterpret_cast<const std::uint8_t*>(storage_.bytes().data()), width_, height_, pitch(), format_};
  }
  operator PictureView() const { return view(); }

 private:
  int width_ = 0;
  int height_ = 0;
  PixelFormat format_ = PixelFormat::Rgb;
  Tensor storage_;
};

/// Decodes JPEG, PNG or WebP, recognised by content, to upright Rgb pixels. Transparency is dropped.
/// Throws InputError for another format, and for a picture that is cut off, damaged or too large.
Picture decode_picture(std::span<const std::byte> bytes);

/// The size that decode_picture() would give, from the headers alone. It throws likewise, but finds less damage.
Size picture_size(std::span<const std::byte> bytes);

/// decode_picture() of a file. Errors name the file; one that cannot be opened throws FileError.
Picture read_picture(const std::filesystem::path& path);

/// Whether the name ends in .jpg, .jpeg, .png or .webp, in any case: what write_picture() accepts.
bool has_picture_extension(const std::filesystem::path& path);

/// The bytes of a file with this extension, such as ".jpg".
std::string encode_picture(const PictureView& picture, std::string_view extension);

/// Writes the format that the extension names, making missing folders. The file appears whole or not at all.
void write_picture(const std::filesystem::path& path, const PictureView& picture);

}  // namespace lobula
