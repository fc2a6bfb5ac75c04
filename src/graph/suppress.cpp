#include "graph/suppress.h"

#include <limits>
#include <numeric>

#include "base/fail.h"
#include "graph/build.h"

namespace lobula {
namespace {

using ops::Function;

constexpr float kNoScore = -std::numeric_limits<float>::infinity();
constexpr std::int64_t kCorners = 4;
// Fields of a kept row.
constexpr std::int64_t kScore = 4;
constexpr std::int64_t kCandidate = 6;

/// 0, 1, ... in the given shape.
Value* numbers(Graph& graph, const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0F);
  return graph.add_constant(tensor);
}

/// With `part` in place of `count` fields from `first`, along the last axis.
Value* with_fields(Graph& graph, Value* rows, std::int64_t first, std::int64_t count, Value* part) {
  const int axis = rows->rank() - 1;
  Values parts{slice(graph, rows, axis, 0, first), part};
  if (const std::int64_t rest = rows->shape[axis] - first - count; rest > 0)
    parts.push_back(slice(graph, rows, axis, first + count, rest));
  return concat(graph, parts, axis);
}

/// The boxes as [n, candidates, 1 or classes, fields].
Value* checked_boxes(Graph& graph, Value* boxes, const Value* scores) {
  Shape shape = boxes->shape;
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  if (scores->rank() != 3 || shape.size() != 4 || shape[0] != scores->shape[0] || shape[1] != scores->shape[1] ||
      (shape[2] != 1 && shape[2] != scores->shape[2]) || shape[3] < kCorners)
    fail<ModelError>("boxes of shape {} do not fit scores of shape {}", to_string(boxes->shape),
                     to_string(scores->shape));
  return reshape(graph, boxes, shape);
}

/// A row for each pair: [n, candidates, classes, fields], or with those two axes swapped.
Value* rows_of_pairs(Graph& graph, Value* boxes, Value* scores, bool classes_first) {
  const std::int64_t classes = scores->shape[2];
  if (classes_first) {
    boxes = transpose(graph, boxes, {0, 2, 1, 3});
    scores = swap_last_axes(graph, scores);
  }
  Shape shape = scores->shape;
  shape.push_back(1);
  Value* labels = expand(graph, numbers(graph, classes_first ? Shape{classes, 1, 1} : Shape{classes, 1}), shape);
  Value* middle = concat(graph, {reshape(graph, scores, shape), labels}, 3);
  shape.back() = boxes->shape.back();
  return with_fields(graph, expand(graph, boxes, shape), kCorners, 0, middle);
}

}  // namespace

Values suppress_pairs(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds) {
  boxes = checked_boxes(graph, boxes, scores);
  const Shape shape = boxes->shape;
  if (shape[2] == 1) {
    boxes = reshape(graph, boxes, {shape[0], shape[1], shape[3]});
    Value* rows = graph.add(ops::DecodeBoxes{.centred = false}, {slice(graph, boxes, 2, 0, kCorners), scores});
    if (shape[3] > kCorners) rows = concat(graph, {rows, slice(graph, boxes, 2, kCorners, shape[3] - kCorners)}, 2);
    return graph.add_node(nms, scores->shape[2] == 1 ? Values{rows, thresholds} : Values{rows, thresholds, scores});
  }
  Value* rows = rows_of_pairs(graph, boxes, scores, false);
  Values kept = graph.add_node(nms, {reshape(graph, rows, {shape[0], shape[1] * shape[2], shape[3] + 2}), thresholds});
  Value* pairs = cast(graph, slice(graph, kept[0], 2, kCandidate, 1), DataType::Int64);
  Value* candidates =
      apply(graph, Function::Div, {pairs, graph.add_constant(Tensor::from<std::int64_t>({}, {shape[2]}))});
  return {with_fields(graph, kept[0], kCandidate, 1, cast(graph, candidates, DataType::Float32)), kept[1]};
}

Values suppress_classes_apart(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds) {
  Value* rows = rows_of_pairs(graph, checked_boxes(graph, boxes, scores), scores, true);
  const Shape shape = rows->shape;
  Value* repeated = expand(graph, reshape(graph, thresholds, {shape[0], 1, 2}), {shape[0], shape[1], 2});
  return graph.add_node(nms, {reshape(graph, rows, {shape[0] * shape[1], shape[2], shape[3]}),
                              reshape(graph, repeated, {shape[0] * shape[1], 2})});
}

Values suppress_each_class(Graph& graph, const ops::Nms& nms, Value* boxes, Value* scores, Value* thresholds) {
  ops::Nms within = nms;
  ++within.capacity;  // So that the overflow of a single class shows too.
  const Values apart = suppress_classes_apart(graph, within, boxes, scores, thresholds);
  const std::int64_t pictures = scores->shape[0];

  Value* counts = reshape(graph, cast(graph, apart[1], DataType::Float32), {apart[1]->shape[0], 1, 1});
  Value* used = apply(graph, Function::Less, {numbers(graph, {within.capacity, 1}), counts});
  Value* ranked = apply(graph, Function::Where, {used, slice(graph, apart[0], 2, kScore, 1), scalar(graph, kNoScore)});
  Value* rows = reshape(graph, with_fields(graph, apart[0], kScore, 1, ranked),
                        {pictures, scores->shape[2] * within.capacity, apart[0]->shape[2]});

  // The first suppression's candidate number rides along as a further field, and takes the place of the second's.
  const Values best = graph.add_node(ops::Nms{.capacity = nms.capacity, .overlap = ops::Nms::Overlap::None},
                                     {rows, expand(graph, scalar(graph, kNoScore), {pictures, 2})});
  Value* rest = slice(graph, best[0], 2, kCandidate + 1, rows->shape[2] - kCandidate);
  return {concat(graph, {slice(graph, best[0], 2, 0, kCandidate), rest}, 2), best[1]};
}

Value* without_class(Graph& graph, Value* scores, std::int64_t label) {
  if (scores->shape.empty() || label < 0 || label >= scores->shape.back()) return scores;
  Value* is_it =
      apply(graph, Function::Equal, {numbers(graph, {scores->shape.back()}), scalar(graph, static_cast<float>(label))});
  return apply(graph, Function::Where, {is_it, scalar(graph, kNoScore), scores});
}

}  // namespace lobula
