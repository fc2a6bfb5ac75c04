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

/// Non-maximum suppression. Entries with a score above the first threshold are visited from the best, the earlier of
/// equals first, and one goes if its overlap with a better one is above the second.
///
/// Inputs:
///   rows [n, candidates, 6 or more], as DecodeBoxes gives them, perhaps with further fields joined on;
///   thresholds [n, 2], with one row for each picture;
///   optionally scores [n, candidates, classes]. Every (candidate, class) pair is then an entry, not only each row's
///   own class. A row's score must be its best, so that few rows are looked into: pairs above it are passed over.
/// Outputs:
///   [n, capacity, 7 or more] of x1, y1, x2, y2, score, class, the candidate's number and the further fields, for each
///   entry that is kept, then rows of zeros;
///   Int32 [n] counts, where capacity + 1 says that more would have been kept.
///
/// graph/suppress.h has the form in which each class is limited on its own.
struct Nms {
  /// Each takes a box's corners in either order.
  enum class Overlap : std::uint8_t {
    None,         ///< Nothing goes: entries are only thresholded and sorted.
    Iou,          ///< Intersection over union, and 0 if there is no intersection.
    OverSmaller,  ///< Intersection over the smaller area.
    DistanceIou,  ///< IoU - (squared distance of the centres / squared diagonal of the enclosing box) ^ beta.
    /// Ultralytics' probiou. The first further field is the angle, in radians, by which the box is turned about its
    /// centre: its width then lies along (cos, sin).
    ProbIou,
  };

  static constexpr std::string_view kName = "Nms";
  std::int64_t capacity = 300;
  std::int64_t entrants = 0;  ///< If not 0, only the best this many entries are visited.
  Overlap overlap = Overlap::Iou;
  float beta = 0.6F;
  bool across_classes = false;     ///< Otherwise only an entry of the same class can remove one.
  bool greedy = true;              ///< Otherwise an entry that has gone still removes others.
  bool inclusive_score = false;    ///< A score equal to its threshold counts as above it.
  bool inclusive_overlap = false;  ///< Likewise.
  /// Added to the width and height of each box, and of an intersection: 1 where corners name whole pixels.
  float box_margin = 0;
  float intersection_margin = 0;

  /// Whether the first of two rows overlaps the second by enough to remove it, whatever their classes.
  bool hides(const float* better, const float* other, float max_overlap) const;
  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
