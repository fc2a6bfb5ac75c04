// What is painted on an Rgb picture. Coordinates may be anything: what lies outside the picture is left out.
#pragma once

#include <array>

#include "lobula/overlay.h"

namespace lobula {

/// Hues a golden section of the circle apart, so that classes with close numbers differ most.
Colour class_colour(int class_id);

/// Smooth, with round ends. Between equal points it is a disc.
void paint_line(Picture& canvas, std::array<float, 2> from, std::array<float, 2> to, float width, const Colour& colour);

/// Tinted inside, and solid along its border.
void paint_mask(Picture& canvas, const Mask& mask, const Colour& colour);

/// The visible points, joined where their number is that of a known skeleton.
void paint_keypoints(Picture& canvas, std::span<const Keypoint> points, float width);

/// Tints each pixel by its class. The map has the picture's size.
void paint_class_map(Picture& canvas, std::span<const std::int32_t> map);

/// Lets a green screen show through. The matte has the picture's size.
void paint_matte(Picture& canvas, std::span<const float> matte);

}  // namespace lobula
