#include "graph/ops/detection.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"

namespace lobula::ops {
namespace {

// The fields of a row.
constexpr int kLeft = 0;
constexpr int kTop = 1;
constexpr int kRight = 2;
constexpr int kBottom = 3;
constexpr int kScore = 4;
constexpr int kClass = 5;
constexpr int kDecodedFields = 6;
constexpr int kAngle = 6;

void require_shape(const ValueType& input, const Shape& shape, std::string_view what) {
  if (input.type != DataType::Float32 || input.shape != shape)
    fail<ModelError>("{} must be float32 of shape {}, not {} of shape {}", what, to_string(shape),
                     to_string(input.type), to_string(input.shape));
}

struct Box {
  explicit Box(const float* row)
      : left(std::min(row[kLeft], row[kRight])),
        top(std::min(row[kTop], row[kBottom])),
        right(std::max(row[kLeft], row[kRight])),
        bottom(std::max(row[kTop], row[kBottom])) {}

  float area(float margin) const { return (right - left + margin) * (bottom - top + margin); }

  float left, top, right, bottom;
};

/// The normal distribution with the same mean and covariance as a turned box.
struct Gaussian {
  explicit Gaussian(const float* row) : x((row[kLeft] + row[kRight]) / 2), y((row[kTop] + row[kBottom]) / 2) {
    const float width = row[kRight] - row[kLeft];
    const float height = row[kBottom] - row[kTop];
    const float along = width * width / 12;
    const float across = height * height / 12;
    const float cos = std::cos(row[kAngle]);
    const float sin = std::sin(row[kAngle]);
    xx = along * cos * cos + across * sin * sin;
    yy = along * sin * sin + across * cos * cos;
    xy = (along - across) * cos * sin;
  }

  float determinant() const { return std::max(xx * yy - xy * xy, 0.0F); }

  float x, y, xx, yy, xy;
};

/// One less the Hellinger distance.
float probiou(const Gaussian& a, const Gaussian& b) {
  constexpr float kEpsilon = 1e-7F;
  const float xx = a.xx + b.xx;
  const float yy = a.yy + b.yy;
  const float xy = a.xy + b.xy;
  const float dx = a.x - b.x;
  const float dy = a.y - b.y;
  const float determinant = xx * yy - xy * xy;
  const float of_centres = ((xx * dy * dy + yy * dx * dx) / 4 - xy * dx * dy / 2) / (determinant + kEpsilon);
  const float of_shapes =
      std::log(determinant / (4 * std::sqrt(a.determinant() * b.determinant()) + kEpsilon) + kEpsilon) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::clamp(of_centres + of_shapes, kEpsilon, 100.0F)) + kEpsilon);
}

float distance_penalty(const Box& a, const Box& b, float beta) {
  const auto squared = [](float x, float y) { return x * x + y * y; };
  const float diagonal = squared(std::max(a.right, b.right) - std::min(a.left, b.left),
                                 std::max(a.bottom, b.bottom) - std::min(a.top, b.top));
  const float distance = squared(a.left + a.right - (b.left + b.right), a.top + a.bottom - (b.top + b.bottom)) / 4;
  return diagonal > 0 ? std::pow(distance / diagonal, beta) : 0;
}

float overlap_of(const Nms& nms, const float* first, const float* second) {
  if (nms.overlap == Nms::Overlap::ProbIou) return probiou(Gaussian(first), Gaussian(second));
  const Box a(first);
  const Box b(second);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left) + nms.intersection_margin;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top) + nms.intersection_margin;
  float share = 0;
  if (width > 0 && height > 0) {
    const float area_a = a.area(nms.box_margin);
    const float area_b = b.area(nms.box_margin);
    const float shared = width * height;
    share = shared / (nms.overlap == Nms::Overlap::OverSmaller ? std::min(area_a, area_b) : area_a + area_b - shared);
  }
  return nms.overlap == Nms::Overlap::DistanceIou ? share - distance_penalty(a, b, nms.beta) : share;
}

bool is_above(float value, float threshold, bool inclusive) {
  return inclusive ? value >= threshold : value > threshold;
}

struct Entry {
  const float* row;
  std::int64_t candidate;
  float score;
  float label;
};

/// Those of one picture that are to be visited, in order.
std::vector<Entry> entries_of(const Nms& nms, Inputs inputs, std::int64_t picture, float min_score) {
  const Shape& shape = inputs[0].shape();
  const float* rows = inputs[0].values<float>().data();
  const float* scores = inputs.size() == 3 ? inputs[2].values<float>().data() : nullptr;
  const std::int64_t classes = scores != nullptr ? inputs[2].shape()[2] : 0;
  std::vector<Entry> entries;
  for (std::int64_t candidate = 0; candidate < shape[1]; ++candidate) {
    const std::int64_t at = picture * shape[1] + candidate;
    const float* row = rows + at * shape[2];
    if (!is_above(row[kScore], min_score, nms.inclusive_score)) continue;
    if (scores == nullptr) entries.push_back({row, candidate, row[kScore], row[kClass]});
    for (std::int64_t label = 0; label < classes; ++label) {
      const float score = scores[at * classes + label];
      if (is_above(score, min_score, nms.inclusive_score) && score <= row[kScore])
        entries.push_back({row, candidate, score, static_cast<float>(label)});
    }
  }
  std::ranges::stable_sort(entries, std::greater{}, &Entry::score);
  if (nms.entrants > 0 && std::ssize(entries) > nms.entrants) entries.resize(nms.entrants);
  return entries;
}

/// Those that survive, up to one more than the capacity.
std::vector<Entry> suppress(const Nms& nms, std::span<const Entry> entries, float max_overlap) {
  std::vector<Entry> kept;
  for (std::size_t i = 0; i < entries.size() && std::ssize(kept) <= nms.capacity; ++i) {
    const auto hides = [&](const Entry& better) {
      return (nms.across_classes || better.label == entries[i].label) &&
             nms.hides(better.row, entries[i].row, max_overlap);
    };
    const std::span<const Entry> rivals = nms.greedy ? std::span<const Entry>(kept) : entries.first(i);
    if (nms.overlap == Nms::Overlap::None || std::ranges::none_of(rivals, hides)) kept.push_back(entries[i]);
  }
  return kept;
}

}  // namespace

std::vector<ValueType> DecodeBoxes::infer(Types inputs) const {
  if (inputs.size() != 2 && inputs.size() != 3)
    fail<ModelError>("DecodeBoxes takes 2 or 3 inputs, not {}", inputs.size());
  const Shape& scores = inputs[1].shape;
  if (inputs[1].type != DataType::Float32 || scores.size() != 3 || scores[2] < 1)
    fail<ModelError>("scores must be float32 of shape pictures x candidates x classes, not {} of shape {}",
                     to_string(inputs[1].type), to_string(scores));
  require_shape(inputs[0], {scores[0], scores[1], 4}, "boxes");
  if (inputs.size() == 3) require_shape(inputs[2], {scores[0], scores[1], 1}, "objectness");
  return {{DataType::Float32, {scores[0], scores[1], kDecodedFields}}};
}

void DecodeBoxes::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[1].shape();
  const std::int64_t classes = shape[2];
  const auto boxes = inputs[0].values<float>();
  const auto scores = inputs[1].values<float>();
  const auto rows = outputs[0].values<float>();
  for (std::int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    const auto box = boxes.subspan(i * 4, 4);
    const auto row = rows.subspan(i * kDecodedFields, kDecodedFields);
    for (int axis = 0; axis < 2; ++axis) {
      row[kLeft + axis] = centred ? box[axis] - box[axis + 2] / 2 : box[axis];
      row[kRight + axis] = centred ? box[axis] + box[axis + 2] / 2 : box[axis + 2];
    }
    const auto own_scores = scores.subspan(i * classes, classes);
    const auto best = std::ranges::max_element(own_scores);
    row[kScore] = inputs.size() == 3 ? *best * inputs[2].values<float>()[i] : *best;
    row[kClass] = static_cast<float>(best - own_scores.begin());
  }
}

bool Nms::hides(const float* better, const float* other, float max_overlap) const {
  return is_above(overlap_of(*this, better, other), max_overlap, inclusive_overlap);
}

std::vector<ValueType> Nms::infer(Types inputs) const {
  if (inputs.size() != 2 && inputs.size() != 3) fail<ModelError>("Nms takes 2 or 3 inputs, not {}", inputs.size());
  const Shape& rows = inputs[0].shape;
  const std::int64_t fields = overlap == Overlap::ProbIou ? kAngle + 1 : kDecodedFields;
  if (inputs[0].type != DataType::Float32 || rows.size() != 3 || rows[1] < 1 || rows[2] < fields)
    fail<ModelError>("candidates must be float32 of shape pictures x candidates x {}, not {} of shape {}", fields,
                     to_string(inputs[0].type), to_string(rows));
  if (rows[1] > limits::kFloatIndices)
    fail<ModelError>("{} candidates are over the limit of {}; use a smaller size", rows[1], limits::kFloatIndices);
  require_shape(inputs[1], {rows[0], 2}, "thresholds");
  if (inputs.size() == 3) {
    const Shape& scores = inputs[2].shape;
    require_shape(inputs[2], {rows[0], rows[1], scores.empty() ? 1 : std::max<std::int64_t>(scores.back(), 1)},
                  "scores");
  }
  if (capacity < 1 || capacity > limits::kFloatIndices)
    fail<ModelError>("Nms can keep from 1 to {} boxes, not {}", limits::kFloatIndices, capacity);
  return {{DataType::Float32, {rows[0], capacity, rows[2] + 1}}, {DataType::Int32, {rows[0]}}};
}

void Nms::evaluate(Inputs inputs, Outputs outputs) const {
  const std::int64_t fields = inputs[0].shape()[2];
  const auto thresholds = inputs[1].values<float>();
  for (std::int64_t n = 0; n < inputs[0].shape()[0]; ++n) {
    const auto kept = suppress(*this, entries_of(*this, inputs, n, thresholds[2 * n]), thresholds[2 * n + 1]);
    outputs[1].values<std::int32_t>()[n] = static_cast<std::int32_t>(kept.size());
    float* out = &outputs[0].values<float>()[n * capacity * (fields + 1)];
    for (const Entry& entry : std::span(kept).first(std::min(std::ssize(kept), capacity))) {
      out = std::copy_n(entry.row, kScore, out);
      out = std::ranges::copy(std::array{entry.score, entry.label, static_cast<float>(entry.candidate)}, out).out;
      out = std::copy(entry.row + kDecodedFields, entry.row + fields, out);
    }
  }
}

}  // namespace lobula::ops
