#include "engine/verify/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lobula {
namespace {

using Agreement = Verification::Agreement;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Two boxes that overlap less are different objects.
constexpr double kSameObject = 0.5;
/// How far from NMS's threshold a shift within the tolerance can move the overlap of two boxes.
constexpr double kOverlapMargin = 0.02;

/// Equal infinities, and two NaNs, do not differ.
double difference(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

void raise(double& largest, double a, double b) { largest = std::max(largest, difference(a, b)); }

double overlap(const Detection& a, const Detection& b) {
  if (a.box == b.box) return 1;
  const auto shared = [&](int i) {
    return std::max(std::min(a.box.at(i + 2), b.box.at(i + 2)) - std::max(a.box.at(i), b.box.at(i)), 0.0F);
  };
  const auto area = [](const Detection& d) { return (d.box[2] - d.box[0]) * (d.box[3] - d.box[1]); };
  const double both = shared(0) * shared(1);
  return both > 0 ? both / (area(a) + area(b) - both) : 0;
}

double overlap(const Mask& a, const Mask& b) {
  double shared = 0;
  for (int y = a.top; y < a.top + a.height; ++y)
    for (int x = a.left; x < a.left + a.width; ++x) shared += a.contains(x, y) && b.contains(x, y) ? 1 : 0;
  const double either = static_cast<double>(a.area() + b.area()) - shared;
  return either > 0 ? shared / either : 1;
}

/// An angle that wraps around its range swaps the sides, and so shifts the order of the corners.
double distance(const OrientedBox& a, const OrientedBox& b) {
  double least = kInfinity;
  for (std::size_t shift = 0; shift < 4; ++shift) {
    double largest = 0;
    for (std::size_t i = 0; i < 8; ++i)
      raise(largest, a.corners().at(i / 2).at(i % 2), b.corners().at((i / 2 + shift) % 4).at(i % 2));
    least = std::min(least, largest);
  }
  return least;
}

Agreement compare_objects(const Detection& a, const Detection& b) {
  Agreement pair;
  raise(pair.score, a.score, b.score);
  for (std::size_t i = 0; i < a.box.size(); ++i) raise(pair.pixels, a.box.at(i), b.box.at(i));
  for (std::size_t i = 0; i < std::min(a.keypoints.size(), b.keypoints.size()); ++i) {
    raise(pair.pixels, a.keypoints[i].x, b.keypoints[i].x);
    raise(pair.pixels, a.keypoints[i].y, b.keypoints[i].y);
  }
  if (a.xywhr && b.xywhr) pair.pixels = std::max(pair.pixels, distance(*a.xywhr, *b.xywhr));
  if (a.mask && b.mask) pair.overlap = overlap(*a.mask, *b.mask);
  return pair;
}

/// Whether a change within the tolerances would have removed the object: by its score, by NMS, or from a full list.
bool is_borderline(const Detection& object, const Result& other, const Selection& selection, double score_tolerance) {
  const bool full = other.truncated && !other.detections.empty();
  if (object.score <= (full ? other.detections.back().score : selection.conf) + score_tolerance) return true;
  return std::ranges::any_of(other.detections, [&](const Detection& rival) {
    return rival.score >= object.score - score_tolerance &&
           std::abs(overlap(object, rival) - selection.iou) <= kOverlapMargin;
  });
}

void match_objects(const Result& device, const Result& reference, const Selection& selection, double score_tolerance,
                   Agreement& agreement) {
  std::vector<const Detection*> unmatched;
  for (const Detection& found : device.detections) unmatched.push_back(&found);
  for (const Detection& wanted : reference.detections) {
    const auto closeness = [&](const Detection* found) {
      return found->class_id == wanted.class_id ? overlap(*found, wanted) : 0;
    };
    const auto best = std::ranges::max_element(unmatched, {}, closeness);
    const bool borderline = is_borderline(wanted, device, selection, score_tolerance);
    // An object that may fairly be gone must not take its neighbour's partner.
    if (best == unmatched.end() || closeness(*best) < (borderline ? (1 + selection.iou) / 2 : kSameObject)) {
      ++(borderline ? agreement.borderline : agreement.missing);
      continue;
    }
    const Agreement pair = compare_objects(**best, wanted);
    agreement.pixels = std::max(agreement.pixels, pair.pixels);
    agreement.score = std::max(agreement.score, pair.score);
    agreement.overlap = std::min(agreement.overlap, pair.overlap);
    ++agreement.matched;
    unmatched.erase(best);
  }
  for (const Detection* found : unmatched)
    ++(is_borderline(*found, reference, selection, score_tolerance) ? agreement.borderline : agreement.extra);
}

void match_classes(const Result& device, const Result& reference, double score_tolerance, Agreement& agreement) {
  const auto visit = [&](const Result& one, const Result& other, std::size_t& lone) {
    // A class map lists all its classes, and a classifier only the best.
    const double last = other.classes.empty() || !other.class_map.empty() ? 0 : other.classes.back().score;
    std::size_t matched = 0;
    for (const ClassScore& entry : one.classes) {
      const auto same = std::ranges::find(other.classes, entry.class_id, &ClassScore::class_id);
      if (same != other.classes.end()) raise(agreement.score, entry.score, same->score);
      ++(same != other.classes.end() ? matched : entry.score <= last + score_tolerance ? agreement.borderline : lone);
    }
    return matched;
  };
  agreement.matched += visit(reference, device, agreement.missing);
  visit(device, reference, agreement.extra);
}

}  // namespace

Verification::Layer compare_tensors(const Tensor& device, const Tensor& reference, double tolerance) {
  if (device.shape() != reference.shape())
    return {.shape = reference.shape(), .error = kInfinity, .largest_difference = kInfinity, .drifts = true};
  const Tensor device_floats = device.cast(DataType::Float32);
  const Tensor reference_floats = reference.cast(DataType::Float32);
  const std::span<const float> found = device_floats.values<float>();
  const std::span<const float> wanted = reference_floats.values<float>();
  Verification::Layer layer{.shape = reference.shape()};
  double noise = 0;
  double signal = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double apart = difference(found[i], wanted[i]);
    const double value = std::isfinite(wanted[i]) ? std::abs(wanted[i]) : 0;
    noise += apart * apart;
    signal += value * value;
    layer.largest_difference = std::max(layer.largest_difference, apart);
    layer.largest_value = std::max(layer.largest_value, value);
  }
  layer.error = noise > 0 ? std::sqrt(noise / (signal > 0 ? signal : static_cast<double>(wanted.size()))) : 0;
  layer.drifts = layer.error > tolerance;
  return layer;
}

Agreement compare_results(const Result& device, const Result& reference, const Selection& selection,
                          const Verification::Tolerances& tolerances) {
  Agreement agreement;
  match_objects(device, reference, selection, tolerances.score, agreement);
  match_classes(device, reference, tolerances.score, agreement);
  for (std::size_t i = 0; i < reference.matte.size(); ++i)
    raise(agreement.score, device.matte.at(i), reference.matte[i]);
  if (const std::size_t pixels = reference.class_map.size(); pixels > 0) {
    double same = 0;
    for (std::size_t i = 0; i < pixels; ++i) same += device.class_map.at(i) == reference.class_map[i] ? 1 : 0;
    agreement.overlap = same / static_cast<double>(pixels);
  }
  agreement.agrees = agreement.missing + agreement.extra == 0 && agreement.score <= tolerances.score &&
                     agreement.pixels <= tolerances.pixels * selection.shrinking &&
                     agreement.overlap >= tolerances.overlap;
  return agreement;
}

}  // namespace lobula
