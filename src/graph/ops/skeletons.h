// OpenPose's maps are read as if enlarged 8 times by Catmull-Rom interpolation. Positions count those finer pixels,
// from the top left corner of the first.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

constexpr int kSkeletonZoom = 8;

/// A peak is a fine pixel off the border that is above the threshold, above its four earlier neighbours, and not below
/// its four later ones. Its position is the mean of the positive pixels within 3 of it, weighted by their values.
/// Input: maps [n, parts, h, w]. Output: [n * parts, h * w, 6] of x, y, x, y, height, 0 for the highest peak in each
/// coarse pixel, or zeros. Those are the rows that Nms takes.
struct Peaks {
  static constexpr std::string_view kName = "Peaks";
  float threshold = 0.05F;  ///< Not negative.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Scores every pair of peaks that a limb could join, by how well the limb's field points from one to the other at 5 to
/// 25 places between them.
/// Inputs: fields [n, channels, h, w]; peaks [n, parts, capacity, 5 or more], each a row as above or zeros.
/// Output: [n, limbs, capacity, capacity], with 0 for no link.
struct Limbs {
  struct Limb {
    int from = 0;   ///< A part.
    int to = 0;     ///< Another.
    int field = 0;  ///< The channel of the field's x. The next has its y.
  };

  static constexpr std::string_view kName = "Limbs";
  std::vector<Limb> limbs;
  float threshold = 0.05F;  ///< That over 95% of the places must pass. Two very near peaks get it for their score.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
