// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "base/limits.h"
#include "vision/pictures/codecs.h"
#include "vision/pictures/orientation.h"

namespace lobula {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kQuality = 92;

std::string last_message(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  codec->err->format_message(codec, text.data());
  return text.data();
}

[[noreturn]] void fail_to_decode(j_common_ptr codec) {
  fail<InputError>("the JPEG is cut off, damaged or of an unsupported kind ({}); copy or save it again",
                   last_message(codec));
}

[[noreturn]] void fail_to_encode(j_common_ptr codec) {
  fail<InputError>("cannot be saved as JPEG ({}); save it as PNG", last_message(codec));
}

/// libjpeg only warns of missing or corrupt data, and goes on with grey pixels.
void refuse_lost_pixels(j_common_ptr codec, int /*level*/) {
  auto* decoder = reinterpret_cast<j_decompress_ptr>(codec);
  switch (codec->err->msg_code) {
    case JWRN_JPEG_EOF:
      // Some cameras leave out the end marker. In a lone Huffman scan, a real lack of data raises JWRN_HIT_MARKER.
      if (decoder->output_width != 0 && !decoder->arith_code && !jpeg_has_multiple_scans(decoder)) return;
      [[fallthrough]];
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC: fail_to_decode(codec);
    default: return;
  }
}

/// Each scan walks the whole picture, so a small file of many scans could take minutes.
void limit_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > limits::kJpegScans)
    fail<InputError>("the JPEG is over the limit of {} scans; save it again", limits::kJpegScans);
}

int orientation_of(const jpeg_decompress_struct& decoder) {
  for (const auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (content.starts_with("Exif")) return exif_orientation({marker->data, marker->data_length});
  }
  return 1;
}

/// Inks are stored inverted, as Adobe's programs write them. The rounding is OpenCV's.
void inks_to_rgb(const std::vector<std::uint8_t>& inks, std::uint8_t* rgb) {
  for (std::size_t i = 0; i < inks.size(); i += 4) {
    const int black = inks[i + 3];
    for (std::size_t channel = 0; channel < 3; ++channel) *rgb++ = black - ((255 - inks[i + channel]) * black >> 8);
  }
}

/// A decoder that has read the headers.
struct Reader {
  explicit Reader(Bytes bytes) {
    errors.error_exit = fail_to_decode;
    errors.emit_message = refuse_lost_pixels;
    jpeg_create_decompress(&decoder);
    decoder.progress = &monitor;
    jpeg_mem_src(&decoder, bytes.data(), bytes.size());
    jpeg_save_markers(&decoder, kExifMarker, 0xffff);
    jpeg_read_header(&decoder, TRUE);
  }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner{&decoder,
                                                                                          jpeg_destroy_decompress};
};

}  // namespace

Size measure_jpeg(Bytes bytes) {
  const Reader reader(bytes);
  return upright_size(reader.decoder.image_width, reader.decoder.image_height, orientation_of(reader.decoder));
}

std::optional<Size> plain_jpeg_size(Bytes bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!file.starts_with("\xff\xd8") || !file.ends_with("\xff\xd9")) return std::nullopt;
  Reader reader(bytes);
  jpeg_decompress_struct& decoder = reader.decoder;
  const bool has_usual_colours = decoder.jpeg_color_space == JCS_YCbCr || decoder.jpeg_color_space == JCS_GRAYSCALE;
  if (!has_usual_colours || decoder.arith_code || jpeg_has_multiple_scans(&decoder) || orientation_of(decoder) != 1)
    return std::nullopt;
  return upright_size(decoder.image_width, decoder.image_height, 1);
}

Picture decode_jpeg(Bytes bytes) {
  Reader reader(bytes);
  jpeg_decompress_struct& decoder = reader.decoder;
  const int orientation = orientation_of(decoder);

  Picture picture(static_cast<int>(decoder.image_width), static_cast<int>(decoder.image_height));
  const bool has_inks = decoder.num_components == 4;
  std::vector<std::uint8_t> inks(has_inks ? std::size_t{4} * picture.width() : 0);
  decoder.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&decoder);
  for (int y = 0; y < picture.height(); ++y) {
    std::uint8_t* row = has_inks ? inks.data() : picture.row(y);
    jpeg_read_scanlines(&decoder, &row, 1);
    if (has_inks) inks_to_rgb(inks, picture.row(y));
  }
  return make_upright(std::move(picture), orientation);
}

std::string encode_jpeg(const PictureView& picture) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = fail_to_encode;
  const std::unique_ptr<jpeg_compress_struct, decltype(&jpeg_destroy_compress)> owner(&encoder, jpeg_destroy_compress);
  jpeg_create_compress(&encoder);
  encoder.image_width = picture.width;
  encoder.image_height = picture.height;
  encoder.input_components = 3;
  encoder.in_color_space = JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, kQuality, TRUE);

  // libjpeg moves to a buffer of its own once this one is full.
  std::array<unsigned char, 4096> first_buffer{};
  unsigned char* buffer = first_buffer.data();
  unsigned long size = first_buffer.size();
  jpeg_mem_dest(&encoder, &buffer, &size);
  jpeg_start_compress(&encoder, TRUE);
  for (int y = 0; y < picture.height; ++y) {
    auto* row = const_cast<std::uint8_t*>(picture.row(y));
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  const std::unique_ptr<void, decltype(&std::free)> grown(buffer != first_buffer.data() ? buffer : nullptr, std::free);
  return {reinterpret_cast<const char*>(buffer), size};
}

}  // namespace lobula
