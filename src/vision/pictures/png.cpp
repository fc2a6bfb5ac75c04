#include <png.h>

#include <algorithm>
#include <new>

#include "base/fail.h"
#include "vision/pictures/codecs.h"
#include "vision/pictures/orientation.h"

namespace lobula {
namespace {

[[noreturn]] void fail_to_decode(png_structp /*png*/, const char* cause) {
  fail<InputError>("the PNG is cut off or damaged ({}); copy or save it again", cause);
}

void ignore_warning(png_structp /*png*/, const char* /*warning*/) {}

void take_bytes(png_structp png, png_bytep to, std::size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) fail_to_decode(png, "it ends too soon");
  std::copy_n(rest.begin(), count, to);
  rest = rest.subspan(count);
}

struct Reader {
  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail_to_decode, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

}  // namespace

// libpng would reach an eXIf chunk that follows the pixels only by unpacking them.
Size measure_png(Bytes bytes) {
  constexpr std::size_t kSignature = 8;
  constexpr std::size_t kFraming = 12;  // A chunk's length and name before its data, and its checksum after.
  const auto number = [&](std::size_t at) { return png_get_uint_32(&bytes[at]); };
  const auto is_named = [&](std::size_t chunk, std::string_view name) {
    return std::ranges::equal(bytes.subspan(chunk + 4, 4), name);
  };
  if (bytes.size() < kSignature + kFraming + 8 || !is_named(kSignature, "IHDR"))
    fail_to_decode(nullptr, "it has no header");
  int orientation = 1;
  for (std::size_t at = kSignature; at + kFraming <= bytes.size() && !is_named(at, "IEND");
       at += kFraming + number(at)) {
    if (!is_named(at, "eXIf") || at + kFraming + number(at) > bytes.size()) continue;
    orientation = exif_orientation(bytes.subspan(at + 8, number(at)));
    break;
  }
  return upright_size(number(kSignature + 8), number(kSignature + 12), orientation);
}

Picture decode_png(Bytes bytes) {
  const Reader reader;
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, take_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Picture has the limit, and a better message.
  // Of the optional chunks only eXIf matters here, and compressed text can unpack to gigabytes.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, info);

  Picture picture(static_cast<int>(png_get_image_width(png, info)), static_cast<int>(png_get_image_height(png, info)));
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  for (int pass = 0; pass < passes; ++pass)
    for (int y = 0; y < picture.height(); ++y) png_read_row(png, picture.row(y), nullptr);
  png_read_end(png, info);

  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_size, &exif) == 0) return picture;
  return make_upright(std::move(picture), exif_orientation({exif, exif_size}));
}

std::string encode_png(const PictureView& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width),
                  .height = static_cast<png_uint_32>(picture.height),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, picture.pixels, static_cast<png_int_32>(picture.pitch),
                                nullptr) == 0)
    fail<InputError>("cannot be saved as PNG ({}); scale it down", image.message);
  file.resize(size);
  return file;
}

}  // namespace lobula
