#include "lobula/picture.h"

// jpeglib.h needs FILE.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on
#include <png.h>
#include <webp/encode.h>

#include <array>
#include <functional>

#include "base/files.h"
#include "lobula/gpu_decoder.h"
#include "support/files.h"

namespace lobula {
namespace {

using namespace std::string_literals;
using Levels = std::vector<std::uint8_t>;

/// Also checks that the headers tell the size.
Picture decode(const std::string& file) {
  const std::span bytes = std::as_bytes(std::span(file));
  std::optional<Size> told;
  try {
    told = picture_size(bytes);
  } catch (const InputError&) {
    told.reset();  // Decoding must then refuse it too.
  }
  Picture picture = decode_picture(bytes);
  EXPECT_EQ(told, (Size{picture.width(), picture.height()}));
  return picture;
}

Levels levels(const Picture& picture) { return {picture.row(0), picture.row(picture.height())}; }

int largest_difference(const Picture& a, const Picture& b) {
  if (a.width() != b.width() || a.height() != b.height()) return 256;
  int largest = 0;
  for (std::ptrdiff_t i = 0; i < a.pitch() * a.height(); ++i)
    largest = std::max(largest, std::abs(a.row(0)[i] - b.row(0)[i]));
  return largest;
}

/// Smooth, so that lossy formats keep it.
Picture gradient(int width = 71, int height = 37) {
  Picture picture(width, height);
  for (int y = 0; y < height; ++y)
    for (int x = 0; x < width; ++x) std::ranges::copy(std::array{3 * x, 3 * y, 200 - x - y}, &picture.row(y)[3L * x]);
  return picture;
}

/// Little-endian TIFF with one tag.
std::string exif(int orientation) {
  return "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + static_cast<char>(orientation) + std::string(7, '\0');
}

std::string jpeg_file(int width, int height, J_COLOR_SPACE space, Levels pixels,
                      const std::function<void(j_compress_ptr)>& configure = {}) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&encoder);
  Levels buffer(1 << 20);
  unsigned char* start = buffer.data();
  unsigned long size = buffer.size();
  jpeg_mem_dest(&encoder, &start, &size);
  encoder.image_width = width;
  encoder.image_height = height;
  encoder.input_components = static_cast<int>(pixels.size()) / width / height;
  encoder.in_color_space = space;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, 100, TRUE);
  if (configure) configure(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  for (std::size_t offset = 0; offset < pixels.size(); offset += pixels.size() / height) {
    std::uint8_t* row = &pixels[offset];
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  return {start, start + size};
}

std::string jpeg_file(const Picture& picture, const std::function<void(j_compress_ptr)>& configure = {}) {
  return jpeg_file(picture.width(), picture.height(), JCS_RGB, levels(picture), configure);
}

std::string with_exif(std::string jpeg, const std::string& tiff) {
  return jpeg.insert(2, "\xff\xe1\0"s + static_cast<char>(tiff.size() + 8) + "Exif\0\0"s + tiff);
}

struct PngLayout {
  int width = 2;
  int height = 1;
  int colour_type = PNG_COLOR_TYPE_RGB;
  int bits = 8;
  int interlace = PNG_INTERLACE_NONE;
  std::string exif;
};

std::string png_file(PngLayout layout, Levels pixels) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(bytes, bytes + count);
  };
  png_set_write_fn(png, &file, append, nullptr);
  png_set_IHDR(png, info, layout.width, layout.height, layout.bits, layout.colour_type, layout.interlace, 0, 0);
  if (layout.colour_type == PNG_COLOR_TYPE_PALETTE) {
    const std::array<png_color, 2> palette{{{1, 2, 3}, {250, 128, 0}}};
    const png_byte transparent = 0;
    png_set_PLTE(png, info, palette.data(), palette.size());
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  if (!layout.exif.empty())
    png_set_eXIf_1(png, info, layout.exif.size(), reinterpret_cast<png_bytep>(layout.exif.data()));
  std::vector<png_bytep> rows(layout.height);
  for (int y = 0; y < layout.height; ++y) rows[y] = &pixels[y * pixels.size() / layout.height];
  png_write_info(png, info);
  png_write_image(png, rows.data());
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string lossless_webp_file(const Picture& picture) {
  std::uint8_t* buffer = nullptr;
  const std::size_t size = WebPEncodeLosslessRGB(picture.row(0), picture.width(), picture.height(),
                                                 static_cast<int>(picture.pitch()), &buffer);
  std::string file(buffer, buffer + size);
  WebPFree(buffer);
  return file;
}

TEST(Picture, ConvertsPitchedPixelsBetweenFormats) {
  const Levels pixels{255, 0, 0, 99, 10, 20, 30, 99};
  const PictureView bgr{pixels.data(), 1, 2, 4, PixelFormat::Bgr};
  EXPECT_EQ(levels(Picture(bgr, PixelFormat::Rgb)), (Levels{0, 0, 255, 30, 20, 10}));
  const Picture grey(bgr, PixelFormat::Grey);
  EXPECT_EQ(levels(grey), (Levels{29, 22}));
  EXPECT_EQ(levels(Picture(grey, PixelFormat::Rgb)), (Levels{29, 29, 29, 22, 22, 22}));
}

TEST(Picture, ACopyHasItsOwnPixels) {
  const Picture original(1, 1);
  Picture copy = original;
  copy.row(0)[0] = 7;
  EXPECT_EQ(original.row(0)[0], 0);
}

TEST(Picture, RefusesViewsThatCannotBeRead) {
  const Levels pixels(12);
  test::expect_error<InputError>([&] { validate({pixels.data(), 2, 2, 5}); }, {"pitch", "6"});
  test::expect_error<InputError>([&] { validate({pixels.data(), 0, 2, 6}); }, {"no pixels"});
  test::expect_error<InputError>([&] { validate({nullptr, 2, 2, 6}); }, {"null"});
}

TEST(Jpeg, ProgressiveEqualsBaseline) {
  const Picture baseline = decode(jpeg_file(gradient()));
  EXPECT_LE(largest_difference(baseline, gradient()), 4);
  EXPECT_EQ(levels(decode(jpeg_file(gradient(), jpeg_simple_progression))), levels(baseline));
}

TEST(Jpeg, AGpuDecodesItMuchAsTheCpuDoes) {
  std::optional<GpuDecoder> decoder;
  try {
    decoder.emplace(0);
  } catch (const DeviceError& error) {
    GTEST_SKIP() << "no GPU or no nvJPEG: " << error.what();
  }
  const std::string colour = jpeg_file(gradient());
  for (const auto& [file, memory] : {std::pair{colour, Memory::Gpu},
                                     {jpeg_file(9, 7, JCS_GRAYSCALE, Levels(63, 77)), Memory::Gpu},
                                     {with_exif(colour, exif(6)), Memory::Host},
                                     {jpeg_file(gradient(), jpeg_simple_progression), Memory::Host}}) {
    const DecodedPicture decoded = decoder->decode(std::as_bytes(std::span(file)));
    EXPECT_EQ(decoded.view.memory, memory);
    EXPECT_LE(largest_difference(Picture(decoded.view, PixelFormat::Rgb), decode(file)), 4);
  }
}

TEST(Jpeg, GreyBecomesRgb) { EXPECT_EQ(levels(decode(jpeg_file(1, 1, JCS_GRAYSCALE, {77}))), (Levels{77, 77, 77})); }

TEST(Jpeg, InksBecomeRgb) {
  const Levels inks{255, 128, 0, 200};
  const Picture cmyk = decode(jpeg_file(1, 1, JCS_CMYK, inks));
  EXPECT_EQ(levels(cmyk), (Levels{200, 101, 1}));
  const auto as_ycck = [](j_compress_ptr encoder) { jpeg_set_colorspace(encoder, JCS_YCCK); };
  EXPECT_LE(largest_difference(decode(jpeg_file(1, 1, JCS_CMYK, inks, as_ycck)), cmyk), 1);
}

TEST(Jpeg, AllEightOrientationsComeOutUpright) {
  // The stored picture is 1 2 3 above 4 5 6.
  const std::string file = jpeg_file(3, 2, JCS_GRAYSCALE, {40, 80, 120, 160, 200, 240});
  const std::array kUpright{"123456", "321654", "654321", "456123", "142536", "415263", "635241", "362514"};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const Picture picture(decode(with_exif(file, exif(orientation))), PixelFormat::Grey);
    std::string seen;
    for (const int level : levels(picture)) seen += std::to_string((level + 20) / 40);
    EXPECT_EQ(seen, kUpright.at(orientation - 1));
    EXPECT_EQ(picture.width(), orientation < 5 ? 3 : 2);
  }
}

TEST(Jpeg, DamagedExifLeavesThePictureAsStored) {
  const std::string file = jpeg_file(gradient());
  for (const std::string& tiff : {exif(0), exif(9), exif(6).substr(0, 13), ""s})
    EXPECT_EQ(levels(decode(with_exif(file, tiff))), levels(decode(file)));
}

TEST(Jpeg, NeedsNoEndMarkerAndIgnoresWhatFollowsIt) {
  const std::string file = jpeg_file(gradient());
  EXPECT_EQ(levels(decode(file.substr(0, file.size() - 2))), levels(decode(file)));
  EXPECT_EQ(levels(decode(file + "a phone's video clip")), levels(decode(file)));
}

TEST(Jpeg, RefusesASizePastTheLimit) {
  std::string file = jpeg_file(gradient());
  file.replace(file.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  test::expect_error<InputError>([&] { decode(file); }, {"60000x60000", "limit"});
}

TEST(Jpeg, RefusesEndlessScans) {
  std::string file = jpeg_file(gradient(), jpeg_simple_progression);
  const std::size_t start = file.find("\xff\xda");
  const std::string scan = file.substr(start, file.find("\xff\xc4", start) - start);
  for (int i = 0; i < 600; ++i) file.insert(start, scan);
  test::expect_error<InputError>([&] { decode(file); }, {"scans", "limit"});
}

TEST(Png, EveryColourTypeBecomesRgb) {
  const auto read = [](int colour_type, int bits, const Levels& pixels) {
    return levels(decode(png_file({.colour_type = colour_type, .bits = bits}, pixels)));
  };
  EXPECT_EQ(read(PNG_COLOR_TYPE_PALETTE, 1, {0b10000000}), (Levels{250, 128, 0, 1, 2, 3}));
  EXPECT_EQ(read(PNG_COLOR_TYPE_GRAY, 2, {0b01110000}), (Levels{85, 85, 85, 255, 255, 255}));
  EXPECT_EQ(read(PNG_COLOR_TYPE_GRAY_ALPHA, 16, {9, 255, 0, 0, 200, 1, 255, 255}), (Levels{9, 9, 9, 200, 200, 200}));
  EXPECT_EQ(read(PNG_COLOR_TYPE_RGBA, 8, {1, 2, 3, 0, 4, 5, 6, 128}), (Levels{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(read(PNG_COLOR_TYPE_RGB, 16, {1, 0, 2, 9, 3, 255, 4, 0, 5, 0, 6, 0}), (Levels{1, 2, 3, 4, 5, 6}));
}

TEST(Png, ReadsInterlacedRows) {
  const Levels pixels = levels(gradient(71, 37));
  EXPECT_EQ(levels(decode(png_file({.width = 71, .height = 37, .interlace = PNG_INTERLACE_ADAM7}, pixels))), pixels);
}

TEST(Png, HonoursExifOrientation) {
  const Picture picture = decode(png_file({.exif = exif(8)}, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(picture.height(), 2);
  EXPECT_EQ(levels(picture), (Levels{4, 5, 6, 1, 2, 3}));
}

TEST(Webp, HonoursExifOrientation) {
  const Levels pixels{1, 2, 3, 4, 5, 6};
  const std::string simple = lossless_webp_file(Picture({pixels.data(), 2, 1, 6}, PixelFormat::Rgb));
  const std::string chunks =
      "WEBPVP8X\x0a\0\0\0\x08\0\0\0\x01\0\0\0\0\0"s + simple.substr(12) + "EXIF\x1a\0\0\0"s + exif(8);
  const Picture picture = decode("RIFF"s + static_cast<char>(chunks.size()) + "\0\0\0"s + chunks);
  EXPECT_EQ(picture.height(), 2);
  EXPECT_EQ(levels(picture), (Levels{4, 5, 6, 1, 2, 3}));
}

TEST(PictureFile, IsRefusedOrWholeWhereverItIsCut) {
  const Picture picture = gradient(24, 20);
  for (const std::string& file : {jpeg_file(picture), jpeg_file(picture, jpeg_simple_progression),
                                  png_file({24, 20}, levels(picture)), lossless_webp_file(picture)}) {
    const Levels whole = levels(decode(file));
    for (std::size_t size = 12; size < file.size(); ++size) {
      try {
        ASSERT_TRUE(levels(decode(file.substr(0, size))) == whole) << size << " of " << file.size();
      } catch (const InputError& error) {
        ASSERT_NE(std::string(error.what()).find("cut off"), std::string::npos) << error.what();
      }
    }
  }
}

TEST(PictureFile, ForeignFormatsAreNamed) {
  const test::ScratchFolder folder;
  for (const auto& refusal : {std::pair{""s, "empty"},
                              {"GIF89a"s, "GIF"},
                              {"\0\0\0\030ftypheic"s, "HEIC"},
                              {"<html>"s, "not a JPEG, PNG or WebP"}}) {
    write_file(folder / "photo.jpg", refusal.first);
    test::expect_error<InputError>([&] { read_picture(folder / "photo.jpg"); }, {"photo.jpg", refusal.second});
  }
  test::expect_error<FileError>([&] { read_picture(folder / "absent.jpg"); }, {"absent.jpg"});
}

TEST(PictureFile, IsWrittenByExtensionAndReadByContent) {
  const test::ScratchFolder folder;
  const Picture bgr(gradient(), PixelFormat::Bgr);
  for (const auto& [name, tolerance] : {std::pair{"a.png", 0}, {"new/b.JPG", 8}, {"c.webp", 8}}) {
    write_picture(folder / name, bgr);
    std::filesystem::rename(folder / name, folder / "misnamed.gif");
    EXPECT_LE(largest_difference(read_picture(folder / "misnamed.gif"), gradient()), tolerance) << name;
  }
}

TEST(PictureFile, AFailedWriteLeavesNothing) {
  const test::ScratchFolder folder;
  test::expect_error<InputError>([&] { write_picture(folder / "a.bmp", gradient()); }, {"a.bmp", ".png"});
  test::expect_error<InputError>([&] { write_picture(folder / "a.jpg", Picture(70'000, 1)); }, {"a.jpg", "PNG"});
  test::expect_error<InputError>([&] { write_picture(folder / "a.webp", Picture(20'000, 1)); }, {"a.webp", "PNG"});
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace lobula
