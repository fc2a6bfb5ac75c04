#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "lobula/model.h"
#include "stream/analytics/classes.h"

namespace lobula::stream {

/// A model that gives a label to the crop of an object: a classifier's best class, or a detector's best object's.
class SecondModel {
 public:
  /// It runs where the first model does, unless it names a device.
  SecondModel(const SecondModelSettings& settings, const ModelOptions& first, const Classes& first_classes);

  /// `scale` turns the box's pixels into those of the settings.
  bool takes(const Detection& object, float scale) const;
  /// One for each box, if its score is high enough.
  std::vector<std::optional<ClassScore>> label(const PictureView& frame,
                                               std::span<const std::array<float, 4>> boxes) const;

  int skip() const { return settings_.skip; }
  const Classes& classes() const { return classes_; }

 private:
  std::optional<ClassScore> best_of(const Result& result) const;

  SecondModelSettings settings_;
  ClassSet takes_;
  Model model_;
  Classes classes_;
};

}  // namespace lobula::stream
