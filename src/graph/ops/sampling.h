// Operators that read pictures between their pixels, at places that depend on the data.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// Blends the four pixels around each point, with zeros outside the picture. Inputs: pictures [n, channels, h, w], and
/// points [n, rows, columns, 2] of x and y, where pixels lie at whole numbers. Output: [n, channels, rows, columns].
struct Sample {
  static constexpr std::string_view kName = "Sample";

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// ONNX's RoiAlign. Inputs: pictures [n, channels, h, w], corners [boxes, 4] in the units of Sample's points, and the
/// Int64 picture [boxes] of each, which is clamped. Output: [boxes, channels, height, width].
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t samples = 0;  ///< Along each side of a bin. 0 takes one for each pixel that it spans.
  bool maximum = false;      ///< A bin gives the highest of its samples' weighted pixels, not the mean of their sums.
  bool at_least_a_pixel = false;  ///< Smaller boxes grow to that size.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
