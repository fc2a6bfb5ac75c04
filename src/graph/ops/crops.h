#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// Resizes boxes of a picture to squares: each new pixel is the mean of the area that it covers.
/// Inputs: pictures [n, channels, h, w]; boxes [n, count, 4] of x1, y1, x2, y2. Output: [n * count, channels, side,
/// side].
struct Crops {
  static constexpr std::string_view kName = "Crops";
  std::int64_t side = 0;
  float outside = 0;  ///< The value beyond the picture, and of all of a box that has no area.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
