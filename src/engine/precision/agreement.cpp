// Two scores for one thing share the lower, out of a total of the higher. For an object, what is shared also shrinks
// with how far the two differ in shape.
#include "engine/precision/agreement.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace lobula {
namespace {

constexpr int kClassesCompared = 10;
constexpr double kSameObjectIou = 0.5;
constexpr double kKeypointDeviation = 0.1;  // In sides of the box: about COCO's mean over the joints.

float lowest_score(const HeadInfo& head) { return head.conf / 2; }

double area_of(const std::array<float, 4>& box) {
  return std::max<double>(box[2] - box[0], 0) * std::max<double>(box[3] - box[1], 0);
}

double ratio(double common, double first, double second) {
  return first + second > 0 ? common / (first + second - common) : 1;
}

double iou(const std::array<float, 4>& a, const std::array<float, 4>& b) {
  return ratio(area_of({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])}),
               area_of(a), area_of(b));
}

double iou(const Mask& a, const Mask& b) {
  double common = 0;
  for (int y = a.top; y < a.top + a.height; ++y)
    for (int x = a.left; x < a.left + a.width; ++x) common += a.contains(x, y) && b.contains(x, y) ? 1 : 0;
  return ratio(common, static_cast<double>(a.area()), static_cast<double>(b.area()));
}

/// Each point counts as much as FP32 is sure of it.
double keypoint_likeness(const Detection& exact, const Detection& found) {
  const double spread = 2 * kKeypointDeviation * kKeypointDeviation * std::max(area_of(exact.box), 1.0);
  double sum = 0;
  double weights = 0;
  for (std::size_t i = 0; i < std::min(exact.keypoints.size(), found.keypoints.size()); ++i) {
    const Keypoint& a = exact.keypoints[i];
    const Keypoint& b = found.keypoints[i];
    const double weight = std::clamp(a.score.value_or(1), 0.0F, 1.0F);
    sum += weight * std::exp(-(std::pow(a.x - b.x, 2) + std::pow(a.y - b.y, 2)) / spread);
    weights += weight;
  }
  return weights > 0 ? sum / weights : 1;
}

double likeness(const Detection& exact, const Detection& found) {
  const double shape = exact.mask && found.mask ? iou(*exact.mask, *found.mask) : iou(exact.box, found.box);
  const double both = shape * keypoint_likeness(exact, found);
  return std::isfinite(both) ? both : 0;
}

/// One less the length of the difference, in lengths of `exact`.
double likeness(std::span<const float> exact, std::span<const float> found) {
  if (exact.size() != found.size()) return 0;
  double difference = 0;
  double length = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (!std::isfinite(exact[i])) continue;
    difference += std::pow(double{exact[i]} - found[i], 2);
    length += std::pow(double{exact[i]}, 2);
  }
  if (difference == 0) return 1;
  return difference < length ? 1 - std::sqrt(difference / length) : 0;
}

}  // namespace

RunOptions Agreement::run_options(const HeadInfo& head) {
  return {.conf = lowest_score(head), .top = kClassesCompared};
}

void Agreement::add(const Result& exact, const Result& found, const HeadInfo& head) {
  if (!exact.class_map.empty()) {
    const double same = std::transform_reduce(exact.class_map.begin(), exact.class_map.end(), found.class_map.begin(),
                                              0.0, std::plus{}, std::equal_to{});
    add_whole(same / static_cast<double>(exact.class_map.size()));
  } else if (!exact.matte.empty()) {
    add_whole(likeness(exact.matte, found.matte));
  } else {
    add_objects(exact.detections, found.detections, head);
    add_classes(exact.classes, found.classes);
  }
}

void Agreement::add(const NamedTensors& exact, const NamedTensors& found) {
  for (const auto& [name, tensor] : exact) {
    const Tensor a = tensor.cast(DataType::Float32);
    const Tensor b = found.at(name).cast(DataType::Float32);
    add_whole(likeness(a.values<float>(), b.values<float>()));
  }
}

void Agreement::add_objects(const std::vector<Detection>& exact, const std::vector<Detection>& found,
                            const HeadInfo& head) {
  // An object with no partner may have one just below the lowest score.
  const auto add_single = [&](const Detection& object) { total_ += std::max(object.score - lowest_score(head), 0.0F); };
  std::vector<const Detection*> free;
  for (const Detection& object : found) free.push_back(&object);
  for (const Detection& object : exact) {
    const auto overlap = [&](const Detection* other) {
      return other->class_id == object.class_id ? iou(object.box, other->box) : 0;
    };
    const auto best = std::ranges::max_element(free, {}, overlap);
    const bool matched = best != free.end() && overlap(*best) > kSameObjectIou;
    if (object.score > head.conf) {
      ++objects_;
      if (!matched) ++objects_lost_;
    }
    if (!matched) {
      add_single(object);
      continue;
    }
    shared_ += std::min(object.score, (*best)->score) * likeness(object, **best);
    total_ += std::max(object.score, (*best)->score);
    free.erase(best);
  }
  for (const Detection* object : free) add_single(*object);
}

void Agreement::add_classes(const std::vector<ClassScore>& exact, const std::vector<ClassScore>& found) {
  std::map<int, std::array<float, 2>> scores;
  for (const ClassScore& one : exact) scores[one.class_id][0] = one.score > 0 ? one.score : 0;
  for (const ClassScore& one : found) scores[one.class_id][1] = one.score > 0 ? one.score : 0;
  for (const auto& [class_id, pair] : scores) {
    shared_ += std::ranges::min(pair);
    total_ += std::ranges::max(pair);
  }
}

void Agreement::add_whole(double likeness) {
  shared_ += likeness;
  total_ += 1;
}

}  // namespace lobula
