// Where the bytes of a PictureView are, in any format.
#pragma once

#include <array>
#include <span>

#include "graph/ops/letterbox.h"
#include "lobula/picture.h"

namespace lobula {

/// The picture's row of a frame table, but for its place in the network's input.
ops::Frame frame_of(const PictureView& picture);

/// From the first byte of the picture to its last, leaving out NV12's chroma.
std::span<const std::byte> pixel_bytes_of(const PictureView& picture);
/// Empty unless the picture is NV12.
std::span<const std::byte> chroma_bytes_of(const PictureView& picture);

}  // namespace lobula
