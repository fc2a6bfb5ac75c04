#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// Picks each candidate's best class: the first of the highest scores.
/// Inputs: boxes [n, candidates, 4], scores [n, candidates, classes], and optionally objectness [n, candidates, 1],
/// which multiplies the best score. Output: [n, candidates, 6] of x1, y1, x2, y2, score, class.
struct DecodeBoxes {
  static constexpr std::string_view kName = "DecodeBoxes";
  bool centred = true;  ///< The boxes come as centre and size, not as corners.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Greedy non-maximum suppression within each class. Candidates with a score above the first threshold are visited
/// from the best, the earlier of equals first, and one goes if its IoU with a kept one is above the second.
/// Inputs: DecodeBoxes' output, and thresholds [n, 2] with one row for each picture.
/// Outputs: [n, capacity, 7] of the kept rows, each followed by its candidate's number, then rows of zeros; and
/// Int32 [n] counts, where capacity + 1 says that more would have been kept.
struct Nms {
  static constexpr std::string_view kName = "Nms";
  std::int64_t capacity = 300;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
