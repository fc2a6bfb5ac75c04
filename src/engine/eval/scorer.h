#pragma once

#include <bitset>

#include "engine/eval/labels.h"
#include "lobula/evaluate.h"

namespace lobula::eval {

enum class Measure : std::uint8_t { Boxes, Masks, Keypoints };

/// Whether the object has the shape that the measure compares.
bool has_shape(const Object& object, Measure measure);

/// Matches results to labels picture by picture, and keeps only each result's score and fate.
class Scorer {
 public:
  /// For keypoints, every object must have none, or as many as there are sigmas.
  Scorer(Measure measure, std::size_t categories, std::vector<double> sigmas = {});

  Measure measure() const { return measure_; }
  void add_picture(const Objects& labels, const Objects& results);
  Accuracy summarise(const std::vector<Labels::Category>& categories) const;

 private:
  static constexpr std::size_t kThresholds = 10;  ///< Overlaps from 0.5 to 0.95.
  static constexpr std::size_t kSizes = 4;        ///< Any, small, medium and large.

  /// With neither bit set at a threshold, a result is false there.
  struct Fate {
    double score = 0;
    std::size_t rank = 0;  ///< Within its picture and category.
    std::array<std::bitset<kThresholds>, kSizes> right;
    std::array<std::bitset<kThresholds>, kSizes> ignored;
  };
  struct Category {
    std::vector<Fate> fates;
    std::array<std::size_t, kSizes> labels{};
  };
  struct Curve {
    double precision = 0;  ///< Its mean over the recalls from 0 to 1.
    double recall = 0;     ///< The highest.
  };

  std::size_t most_results() const { return measure_ == Measure::Keypoints ? 20 : 100; }
  double overlap(const Object& result, const Object& label) const;
  void match(const std::vector<const Object*>& labels, std::vector<const Object*> results, Category& category) const;
  /// The fates are in the order of falling score.
  static Curve trace(const Category& category, std::size_t size, std::size_t threshold, std::size_t most);

  Measure measure_;
  std::vector<double> sigmas_;
  std::vector<Category> categories_;
};

}  // namespace lobula::eval
