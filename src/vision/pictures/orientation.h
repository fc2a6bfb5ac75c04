#pragma once

#include <cstdint>
#include <span>

#include "lobula/picture.h"

namespace lobula {

/// The orientation tag, 1 to 8, in EXIF data with or without the leading "Exif\0\0". 1 is upright, and the answer
/// for data that is damaged or has no such tag.
int exif_orientation(std::span<const std::uint8_t> exif);

/// Of a picture that was stored in that orientation. Throws as check_picture_size().
Size upright_size(std::int64_t width, std::int64_t height, int orientation);

/// Turns and mirrors a picture that was stored in the given EXIF orientation.
Picture make_upright(Picture stored, int orientation);

}  // namespace lobula
