#include "graph/ops/detection.h"

#include <algorithm>

#include "base/fail.h"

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
constexpr int kKeptFields = 7;

void require_shape(const ValueType& input, const Shape& shape, std::string_view what) {
  if (input.type != DataType::Float32 || input.shape != shape)
    fail<ModelError>("{} must be float32 of shape {}, not {} of shape {}", what, to_string(shape),
                     to_string(input.type), to_string(input.shape));
}

float area(const float* box) { return (box[kRight] - box[kLeft]) * (box[kBottom] - box[kTop]); }

/// NaN for two empty boxes, which is above no threshold.
float iou(const float* a, const float* b) {
  const float width = std::max(std::min(a[kRight], b[kRight]) - std::max(a[kLeft], b[kLeft]), 0.0F);
  const float height = std::max(std::min(a[kBottom], b[kBottom]) - std::max(a[kTop], b[kTop]), 0.0F);
  const float overlap = width * height;
  return overlap / (area(a) + area(b) - overlap);
}

/// The rows that survive, the best first; `at_most` of them.
std::vector<const float*> suppress(std::span<const float> rows, float min_score, float max_iou, std::int64_t at_most) {
  std::vector<const float*> candidates;
  for (std::size_t at = 0; at < rows.size(); at += kDecodedFields)
    if (rows[at + kScore] > min_score) candidates.push_back(&rows[at]);
  std::ranges::stable_sort(candidates, [](const float* a, const float* b) { return a[kScore] > b[kScore]; });

  std::vector<const float*> kept;
  for (const float* row : candidates) {
    if (std::ssize(kept) == at_most) break;
    const auto hides = [&](const float* better) { return better[kClass] == row[kClass] && iou(better, row) > max_iou; };
    if (std::ranges::none_of(kept, hides)) kept.push_back(row);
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

std::vector<ValueType> Nms::infer(Types inputs) const {
  if (inputs.size() != 2) fail<ModelError>("Nms takes 2 inputs, not {}", inputs.size());
  const Shape& rows = inputs[0].shape;
  if (rows.size() != 3)
    fail<ModelError>("candidates must have the shape pictures x candidates x 6, not {}", to_string(rows));
  require_shape(inputs[0], {rows[0], rows[1], kDecodedFields}, "candidates");
  require_shape(inputs[1], {rows[0], 2}, "thresholds");
  if (capacity < 1) fail<ModelError>("Nms needs room for at least one box, not {}", capacity);
  return {{DataType::Float32, {rows[0], capacity, kKeptFields}}, {DataType::Int32, {rows[0]}}};
}

void Nms::evaluate(Inputs inputs, Outputs outputs) const {
  const std::int64_t picture_size = inputs[0].shape()[1] * kDecodedFields;
  const auto thresholds = inputs[1].values<float>();
  for (std::int64_t n = 0; n < inputs[0].shape()[0]; ++n) {
    const auto rows = inputs[0].values<float>().subspan(n * picture_size, picture_size);
    const auto kept = suppress(rows, thresholds[2 * n], thresholds[2 * n + 1], capacity + 1);
    outputs[1].values<std::int32_t>()[n] = static_cast<std::int32_t>(kept.size());
    for (std::int64_t i = 0; i < std::min(std::ssize(kept), capacity); ++i) {
      const auto out = outputs[0].values<float>().subspan((n * capacity + i) * kKeptFields, kKeptFields);
      std::copy_n(kept[i], kDecodedFields, out.begin());
      const std::int64_t candidate = (kept[i] - rows.data()) / kDecodedFields;
      out.back() = static_cast<float>(candidate);
    }
  }
}

}  // namespace lobula::ops
