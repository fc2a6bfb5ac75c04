// The rules are those of COCO's evaluation, down to how ties fall and how thresholds round.
#include "engine/eval/scorer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace lobula::eval {
namespace {

enum ObjectSize : std::uint8_t { Any, Small, Medium, Large };

constexpr std::size_t kRecalls = 101;

/// An area on a border belongs to both sides.
bool is_of_size(double area, std::size_t size) {
  constexpr std::array<double, 4> kLeast{0, 0, 32 * 32, 96 * 96};
  constexpr std::array<double, 4> kMost{1e10, 32 * 32, 96 * 96, 1e10};
  return area >= kLeast.at(size) && area <= kMost.at(size);
}

/// The i-th of `count` evenly spaced numbers, rounded as NumPy's linspace rounds it.
double spaced(double first, double last, std::size_t count, std::size_t i) {
  // Kept apart from the sum, which a fused multiply-add would round differently.
  const volatile double offset = static_cast<double>(i) * ((last - first) / static_cast<double>(count - 1));
  return i + 1 == count ? last : first + offset;
}

bool has_visible_point(const Object& label) {
  for (std::size_t i = 2; i < label.keypoints.size(); i += 3)
    if (label.keypoints[i] > 0) return true;
  return false;
}

/// In a crowd, only the result's own area counts.
double overlap_of(double shared, double result, double label, bool crowd) {
  return shared > 0 ? shared / (crowd ? result : result + label - shared) : 0;
}

/// For a label with no visible point, distances are to its box, tripled in size.
double keypoint_similarity(const Object& result, const Object& label, const std::vector<double>& sigmas) {
  const bool located = has_visible_point(label);
  const std::array<double, 4>& box = label.box.value();
  double sum = 0;
  int count = 0;
  for (std::size_t i = 0; i < sigmas.size(); ++i) {
    if (located && label.keypoints[3 * i + 2] <= 0) continue;
    double squared = 0;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const double at = result.keypoints[3 * i + axis];
      const double start = box.at(axis);
      const double side = box.at(axis + 2);
      const double nearest =
          located ? label.keypoints[3 * i + axis] : std::min(std::max(at, start - side), start + 2 * side);
      squared += (at - nearest) * (at - nearest);
    }
    sum += std::exp(-squared / (4 * sigmas[i] * sigmas[i]) / (label.area + std::numeric_limits<double>::epsilon()) / 2);
    ++count;
  }
  return sum / count;
}

/// The free label that a result overlaps most, by at least `least`. One that counts comes before any that does not.
std::optional<std::size_t> best_label(std::span<const double> overlaps, double least, const std::vector<bool>& counts,
                                      const std::vector<bool>& taken) {
  std::optional<std::size_t> best;
  for (const bool counting : {true, false}) {
    for (std::size_t i = 0; i < overlaps.size(); ++i) {
      if (overlaps[i] < least || counts[i] != counting || taken[i]) continue;
      least = overlaps[i];
      best = i;
    }
    if (best) break;
  }
  return best;
}

}  // namespace

bool has_shape(const Object& object, Measure measure) {
  if (measure == Measure::Keypoints) return !object.keypoints.empty();
  return measure == Measure::Masks ? object.mask.has_value() : object.box.has_value();
}

Scorer::Scorer(Measure measure, std::size_t categories, std::vector<double> sigmas)
    : measure_(measure), sigmas_(std::move(sigmas)), categories_(categories) {}

double Scorer::overlap(const Object& result, const Object& label) const {
  if (measure_ == Measure::Keypoints) return keypoint_similarity(result, label, sigmas_);
  if (measure_ == Measure::Masks) {
    if (!label.mask || !result.mask) return 0;
    const auto shared = static_cast<double>(result.mask->shared_with(*label.mask));
    if (shared == 0) return 0;
    return overlap_of(shared, static_cast<double>(result.mask->area()), static_cast<double>(label.mask->area()),
                      label.crowd);
  }
  const std::array<double, 4>& a = result.box.value();
  const std::array<double, 4>& b = label.box.value();
  const auto shared = [&](std::size_t i) {
    return std::max(std::min(a.at(i) + a.at(i + 2), b.at(i) + b.at(i + 2)) - std::max(a.at(i), b.at(i)), 0.0);
  };
  return overlap_of(shared(0) * shared(1), a[2] * a[3], b[2] * b[3], label.crowd);
}

void Scorer::add_picture(const Objects& labels, const Objects& results) {
  std::map<std::size_t, std::pair<std::vector<const Object*>, std::vector<const Object*>>> by_category;
  for (const Object& label : labels) by_category[label.category].first.push_back(&label);
  for (const Object& result : results)
    if (has_shape(result, measure_)) by_category[result.category].second.push_back(&result);
  for (auto& [category, objects] : by_category)
    match(objects.first, std::move(objects.second), categories_.at(category));
}

void Scorer::match(const std::vector<const Object*>& labels, std::vector<const Object*> results,
                   Category& category) const {
  std::ranges::stable_sort(results, std::greater{}, &Object::score);
  results.resize(std::min(results.size(), most_results()));
  std::vector<std::vector<double>> overlaps(results.size());
  for (std::size_t rank = 0; rank < results.size(); ++rank) {
    for (const Object* label : labels) overlaps[rank].push_back(overlap(*results[rank], *label));
    category.fates.push_back({results[rank]->score, rank});
  }
  const std::span fates = std::span(category.fates).last(results.size());

  for (std::size_t size = 0; size < kSizes; ++size) {
    std::vector<bool> counts;
    for (const Object* label : labels)
      counts.push_back(!label->crowd && is_of_size(label->area, size) &&
                       (measure_ == Measure::Keypoints ? has_visible_point(*label) : has_shape(*label, measure_)));
    category.labels.at(size) += std::ranges::count(counts, true);
    for (std::size_t threshold = 0; threshold < kThresholds; ++threshold) {
      std::vector<bool> taken(labels.size());
      for (std::size_t rank = 0; rank < results.size(); ++rank) {
        const auto label = best_label(overlaps[rank], spaced(0.5, 0.95, kThresholds, threshold), counts, taken);
        if (label) taken[*label] = !labels[*label]->crowd;
        fates[rank].right.at(size)[threshold] = label && counts[*label];
        fates[rank].ignored.at(size)[threshold] = label ? !counts[*label] : !is_of_size(results[rank]->area, size);
      }
    }
  }
}

Scorer::Curve Scorer::trace(const Category& category, std::size_t size, std::size_t threshold, std::size_t most) {
  std::vector<double> precisions;  // At each right result.
  double counted = 0;
  for (const Fate& fate : category.fates) {
    if (fate.rank >= most || fate.ignored.at(size)[threshold]) continue;
    ++counted;
    if (fate.right.at(size)[threshold]) precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  const auto recall_after = [&](std::size_t right) {
    return static_cast<double>(right) / static_cast<double>(category.labels.at(size));
  };

  // Each level of recall takes the best precision at that recall or any higher.
  Curve curve{.recall = recall_after(precisions.size())};
  double best = 0;
  for (std::size_t level = kRecalls; level-- > 0;) {
    for (; !precisions.empty() && recall_after(precisions.size()) >= spaced(0, 1, kRecalls, level);
         precisions.pop_back())
      best = std::max(best, precisions.back());
    curve.precision += best;
  }
  curve.precision /= kRecalls;
  return curve;
}

Accuracy Scorer::summarise(const std::vector<Labels::Category>& categories) const {
  std::vector<Category> sorted = categories_;
  for (Category& category : sorted) std::ranges::stable_sort(category.fates, std::greater{}, &Fate::score);
  const auto mean = [&](std::span<const Category> over, double Curve::*part, std::size_t size, std::size_t most,
                        std::optional<std::size_t> only = {}) {
    double sum = 0;
    int count = 0;
    for (const Category& category : over)
      for (std::size_t threshold = 0; threshold < kThresholds && category.labels.at(size) > 0; ++threshold) {
        if (threshold != only.value_or(threshold)) continue;
        sum += trace(category, size, threshold, most).*part;
        ++count;
      }
    return count > 0 ? std::optional(sum / count) : std::nullopt;
  };

  constexpr std::array kMeasures{"bbox", "segm", "keypoints"};
  constexpr std::size_t kHalf = 0;
  constexpr std::size_t kThreeQuarters = 5;
  const bool keypoints = measure_ == Measure::Keypoints;
  const std::size_t most = most_results();
  Accuracy accuracy{kMeasures.at(static_cast<std::size_t>(measure_))};
  for (const auto part : {&Curve::precision, &Curve::recall}) {
    const auto add = [&](const std::string& ending, std::size_t size, std::size_t limit,
                         std::optional<std::size_t> only = {}) {
      accuracy.figures.push_back(
          {(part == &Curve::recall ? "AR" : "AP") + ending, mean(sorted, part, size, limit, only)});
    };
    if (part == &Curve::recall && !keypoints) {
      for (const std::size_t limit : {1, 10, 100}) add(std::to_string(limit), Any, limit);
    } else {
      add("", Any, most);
      add("50", Any, most, kHalf);
      add("75", Any, most, kThreeQuarters);
    }
    if (!keypoints) add("s", Small, most);
    add("m", Medium, most);
    add("l", Large, most);
  }
  accuracy.map50_95 = accuracy.figures[0].value.value_or(0);
  accuracy.map50 = accuracy.figures[1].value.value_or(0);

  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const std::span one(&sorted[i], 1);
    if (const std::optional<double> all = mean(one, &Curve::precision, Any, most))
      accuracy.classes.push_back({categories[i].name, sorted[i].labels[Any], *all,
                                  mean(one, &Curve::precision, Any, most, kHalf).value_or(0)});
  }
  return accuracy;
}

}  // namespace lobula::eval
