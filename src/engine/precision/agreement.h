#pragma once

#include "lobula/model.h"

namespace lobula {

/// How much of what FP32 finds a lower precision finds too, over any number of pictures. It needs no labels.
class Agreement {
 public:
  /// The options for runs whose results are to be compared. They look below the threshold, so that a score that
  /// crosses it counts for no more than it has moved.
  static RunOptions run_options(const HeadInfo& head);

  void add(const Result& exact, const Result& found, const HeadInfo& head);
  void add(const NamedTensors& exact, const NamedTensors& found);

  /// From 0 to 1, and 0 if there was nothing to compare.
  double loss() const { return total_ > 0 ? 1 - shared_ / total_ : 0; }
  /// How much there was to compare.
  double weight() const { return total_; }
  std::size_t objects() const { return objects_; }
  std::size_t objects_lost() const { return objects_lost_; }

 private:
  void add_objects(const std::vector<Detection>& exact, const std::vector<Detection>& found, const HeadInfo& head);
  void add_classes(const std::vector<ClassScore>& exact, const std::vector<ClassScore>& found);
  /// One thing that counts as much as a sure object, and agrees by this much.
  void add_whole(double likeness);

  double shared_ = 0;
  double total_ = 0;
  std::size_t objects_ = 0;
  std::size_t objects_lost_ = 0;
};

}  // namespace lobula
