// One decoder and one encoder for each picture format. All throw InputError.
//
// The error callbacks given to libjpeg and libpng throw too. Both libraries expect them not to return, and C code has
// unwind tables on x86-64 and AArch64.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lobula/picture.h"

namespace lobula {

using Bytes = std::span<const std::uint8_t>;

/// Each gives upright Rgb pixels.
Picture decode_jpeg(Bytes bytes);
Picture decode_png(Bytes bytes);
Picture decode_webp(Bytes bytes);

/// The size of those pixels.
Size measure_jpeg(Bytes bytes);
Size measure_png(Bytes bytes);
Size measure_webp(Bytes bytes);
/// Nothing unless it is an upright JPEG of one Huffman scan, grey or YCbCr, that ends with its end marker.
std::optional<Size> plain_jpeg_size(Bytes bytes);

/// Each takes Rgb pixels.
std::string encode_jpeg(const PictureView& picture);
std::string encode_png(const PictureView& picture);
std::string encode_webp(const PictureView& picture);

/// Throws InputError for an empty size, and past the limit on pixels.
void check_picture_size(std::int64_t width, std::int64_t height);

}  // namespace lobula
