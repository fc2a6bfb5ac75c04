// Chooses a codec: by content to read, by extension to write.
#include <algorithm>
#include <array>
#include <string_view>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "lobula/picture.h"
#include "vision/pictures/codecs.h"

namespace lobula {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view format;
  std::size_t offset;
  std::string_view bytes;
  Picture (*decode)(Bytes) = nullptr;  ///< Null for a format that is listed only to be named in the refusal.
  Size (*measure)(Bytes) = nullptr;
};

constexpr std::array kSignatures{
    Signature{"JPEG", 0, "\xff\xd8", decode_jpeg, measure_jpeg},
    Signature{"PNG", 0, "\x89PNG", decode_png, measure_png},
    Signature{"WebP", 8, "WEBP", decode_webp, measure_webp},
    Signature{"GIF", 0, "GIF8"},
    Signature{"BMP", 0, "BM"},
    Signature{"TIFF or camera raw", 0, "II*\0"sv},
    Signature{"TIFF or camera raw", 0, "MM\0*"sv},
    Signature{"AVIF", 4, "ftypavi"},
    Signature{"HEIC", 4, "ftyphe"},
    Signature{"HEIC", 4, "ftypmif1"},
    Signature{"MP4 or QuickTime video", 4, "ftyp"},
    Signature{"JPEG XL", 0, "\xff\x0a"},
    Signature{"JPEG XL", 4, "JXL "},
    Signature{"JPEG 2000", 4, "jP  "},
    Signature{"PDF", 0, "%PDF"},
};

using Encoder = std::string (*)(const PictureView&);

Encoder encoder_for(std::string_view ending) {
  const std::string extension = lower_case(ending);
  if (extension == ".jpg" || extension == ".jpeg") return encode_jpeg;
  if (extension == ".png") return encode_png;
  if (extension == ".webp") return encode_webp;
  return nullptr;
}

const Signature& format_of(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (content.empty()) fail<InputError>("the picture is empty (0 bytes); copy or download it again");
  for (const Signature& signature : kSignatures) {
    if (content.size() < signature.offset || !content.substr(signature.offset).starts_with(signature.bytes)) continue;
    if (signature.decode == nullptr)
      fail<InputError>("the {} format is not supported; convert it to JPEG, PNG or WebP", signature.format);
    return signature;
  }
  if (content.starts_with("version https://git-lfs"))
    fail<InputError>("this is a Git LFS pointer, not the picture; run `git lfs pull`");
  fail<InputError>("this is not a JPEG, PNG or WebP picture; convert it to one of those");
}

Bytes as_numbers(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace

Picture decode_picture(std::span<const std::byte> bytes) { return format_of(bytes).decode(as_numbers(bytes)); }

Size picture_size(std::span<const std::byte> bytes) { return format_of(bytes).measure(as_numbers(bytes)); }

Picture read_picture(const std::filesystem::path& path) {
  const std::string content = read_file(path, limits::kPictureFileBytes);
  try {
    return decode_picture(std::as_bytes(std::span(content)));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  } catch (const Error&) {
    fail<Error>("{}: there is not enough memory for its pixels; scale it down", path.string());
  }
}

bool has_picture_extension(const std::filesystem::path& path) {
  return encoder_for(path.extension().native()) != nullptr;
}

std::string encode_picture(const PictureView& picture, std::string_view extension) {
  const Encoder encode = encoder_for(extension);
  if (encode == nullptr) fail<InputError>("the name gives no format; end it in .jpg, .png or .webp");
  validate(picture);
  const bool is_ready = picture.format == PixelFormat::Rgb && picture.memory == Memory::Host;
  return is_ready ? encode(picture) : encode(Picture(picture, PixelFormat::Rgb));
}

void write_picture(const std::filesystem::path& path, const PictureView& picture) {
  try {
    write_file(path, encode_picture(picture, path.extension().native()));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

}  // namespace lobula
