// Where a picture lies in the network's input, and the way back.
#pragma once

#include <algorithm>

#include "lobula/description.h"

namespace lobula {

/// In pixels of a picture.
struct Region {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  bool operator==(const Region&) const = default;
};

/// On one axis, the picture's pixels from `start` are resized, and put at `offset` in the network's input.
struct Span {
  int start = 0;
  int length = 0;
  int offset = 0;
  int resized = 0;
  double ratio = 1;  ///< resized / length, before the former was rounded.

  float to_picture(float x) const { return static_cast<float>(start + (static_cast<double>(x) - offset) / ratio); }
  /// A coordinate of the picture, moved into the part that the network saw.
  float clip(float x) const { return std::clamp(x, static_cast<float>(start), static_cast<float>(start + length)); }
};

struct Placement {
  Size input;  ///< The network's size for this picture.
  Span across;
  Span down;
};

/// The description must have a head.
Placement place(const Region& region, const Description& description);

}  // namespace lobula
