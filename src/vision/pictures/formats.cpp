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
};

constexpr std::array kSignatures{
    Signature{"JPEG", 0, "\xff\xd8", decode_jpeg},
    Signature{"PNG", 0, "\x89PNG", decode_png},
    Signature{"WebP", 8, "WEBP", decode_webp},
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

Encoder encoder_for(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension());
  if (extension == ".jpg" || extension == ".jpeg") return encode_jpeg;
  if (extension == ".png") return encode_png;
  if (extension == ".webp") return encode_webp;
  return nullptr;
}

}  // namespace

Picture decode_picture(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (content.empty()) fail<InputError>("the picture is empty (0 bytes); copy or download it again");
  for (const Signature& signature : kSignatures) {
    if (content.size() < signature.offset || !content.substr(signature.offset).starts_with(signature.bytes)) continue;
    if (signature.decode == nullptr)
      fail<InputError>("the {} format is not supported; convert it to JPEG, PNG or WebP", signature.format);
    return signature.decode({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  }
  if (content.starts_with("version https://git-lfs"))
    fail<InputError>("this is a Git LFS pointer, not the picture; run `git lfs pull`");
  fail<InputError>("this is not a JPEG, PNG or WebP picture; convert it to one of those");
}

Picture read_picture(const std::filesystem::path& path) {
  const std::string content = read_file(path, limits::kPictureFileBytes);
  try {
    return decode_picture(std::as_bytes(std::span(content)));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

bool has_picture_extension(const std::filesystem::path& path) { return encoder_for(path) != nullptr; }

void write_picture(const std::filesystem::path& path, const PictureView& picture) {
  const Encoder encode = encoder_for(path);
  try {
    if (encode == nullptr) fail<InputError>("the name gives no format; end it in .jpg, .png or .webp");
    validate(picture);
    const bool is_rgb = picture.format == PixelFormat::Rgb;
    write_file(path, is_rgb ? encode(picture) : encode(Picture(picture, PixelFormat::Rgb)));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

}  // namespace lobula
