// Operators that choose elements by their values. Where the data decides how many, the result has room for all that
// there could be, and its Int64 count follows it as one more output.
#include "graph/ops/selection.h"

#include <limits>

#include "base/strides.h"
#include "graph/ops/gather.h"
#include "graph/suppress.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;

Value* pick(Graph& graph, Value* rows, Value* positions) { return graph.add(ops::Gather{1}, {rows, positions}); }

/// A float holds only part of an integer, so they are sorted by one digit after another, from the lowest.
Values top_integers(const Call& call, Value* rows, const ops::TopK& top) {
  constexpr double kBase = 1 << 22;
  constexpr int kDigits = 3;
  Graph& graph = call.graph;
  Value* rest = cast(graph, rows, DataType::Int64);
  Value* order = expand(graph, integer_list(graph, count_up(rows->shape[1])), rows->shape);
  for (int place = 1; place <= kDigits; ++place) {
    Value* digit = place < kDigits ? call.apply_number(Mod, rest, kBase) : rest;
    const ops::TopK sort{place < kDigits ? rows->shape[1] : top.count, top.highest};
    Value* by = graph.add_node(sort, {cast(graph, digit, DataType::Float32)})[1];
    order = pick(graph, order, by);
    rest = pick(graph, call.apply_number(Div, call.apply(Sub, {rest, digit}), kBase), by);
  }
  return {pick(graph, rows, order), order};
}

Values top_k(const Call& call) {
  call.ignore({"sorted"});
  Value* x = call.input(0);
  const int axis = call.axis(-1);
  const ops::TopK top{call.has_input(1) ? call.integer_input(1) : call.integer("k"), call.flag("largest", true)};
  Value* rows = to_rows(call.graph, x, axis);
  Values outputs = x->type == DataType::Float32 ? call.graph.add_node(top, {rows}) : top_integers(call, rows, top);
  for (Value*& output : outputs) output = from_rows(call.graph, output, x->shape, axis);
  return outputs;
}

/// The list of the positions of all that is true in a tensor, and their count.
Values find_true(Graph& graph, Value* flags) {
  const std::int64_t size = element_count(flags->shape);
  const Values found = graph.add_node(ops::FindTrue{}, {reshape(graph, cast(graph, flags, DataType::Bool), {1, size})});
  return {reshape(graph, found[0], {size}), reshape(graph, found[1], {})};
}

/// One row for each axis of `shape`, with the coordinates of a list of positions.
Value* coordinates_of(const Call& call, Value* positions, const Shape& shape) {
  const auto column = [&](const Integers& values) {
    return reshape(call.graph, integer_list(call.graph, values), {std::ssize(values), 1});
  };
  if (shape.size() == 1) return reshape(call.graph, positions, {1, positions->shape[0]});
  return call.apply(Mod, {call.apply(Div, {positions, column(dense_strides(shape))}), column(shape)});
}

Values non_zero(const Call& call) {
  const Values found = find_true(call.graph, call.input(0));
  return {coordinates_of(call, found[0], call.input(0)->shape), found[1]};
}

Values compress(const Call& call) {
  Value* x = call.input(0);
  const int axis = call.has("axis") ? call.axis({}) : 0;
  if (!call.has("axis")) x = reshape(call.graph, x, {element_count(x->shape)});
  Value* flags = call.input_of_rank(1, 1, 1);
  const Values found = find_true(call.graph, slice(call.graph, flags, 0, 0, std::min(flags->shape[0], x->shape[axis])));
  return {gather(call.graph, x, axis, found[0]), found[1]};
}

/// Rows of picture, class and box number, by picture, then class, then score.
Values non_max_suppression(const Call& call) {
  constexpr std::int64_t kCandidateField = 6;
  Graph& graph = call.graph;
  Value* boxes = call.input_of_rank(0, 3, 3);
  Value* scores = call.input_of_rank(1, 3, 3);
  if (call.flag("center_point_box"))
    boxes = corners_of(graph, slice(graph, boxes, 2, 0, 2), slice(graph, boxes, 2, 2, 2));
  const std::int64_t each = std::min(call.has_input(2) ? call.integer_input(2) : 0, scores->shape[2]);
  const std::int64_t groups = scores->shape[0] * scores->shape[1];
  if (each <= 0 || groups == 0)
    return {graph.add_constant(Tensor(DataType::Int64, {0, 3})), call.number(0, DataType::Int64)};

  const auto threshold = [&](std::size_t input, double otherwise) {
    return reshape(graph, call.has_input(input) ? call.input(input) : call.number(otherwise), {1, 1});
  };
  Value* thresholds = concat(graph, {threshold(4, -std::numeric_limits<double>::infinity()), threshold(3, 0)}, 1);
  const Values kept = suppress_classes_apart(graph, {.capacity = each}, boxes, swap_last_axes(graph, scores),
                                             expand(graph, thresholds, {scores->shape[0], 2}));
  Value* counts = cast(graph, reshape(graph, kept[1], {groups, 1}), DataType::Int64);
  Value* numbers = cast(graph, slice(graph, kept[0], 2, kCandidateField, 1), DataType::Int64);
  numbers = reshape(graph, numbers, {groups * each, 1});
  if (groups == 1)
    return {pad(graph, numbers, 1, 2, 0, call.number(0, DataType::Int64)),
            reshape(graph, call.apply_number(Min, counts, static_cast<double>(each)), {})};

  const Values used = find_true(graph, call.apply(Less, {integer_list(graph, count_up(each)), counts}));
  Value* places = swap_last_axes(graph, coordinates_of(call, used[0], {scores->shape[0], scores->shape[1], each}));
  return {concat(graph, {slice(graph, places, 1, 0, 2), gather(graph, numbers, 0, used[0])}, 1), used[1]};
}

/// The reader has laid both branches out as nodes. The inputs are the condition, then the outputs of each branch.
Values either_branch(const Call& call) {
  Value* condition = reshape(call.graph, call.input(0), {});
  Values outputs;
  for (std::size_t i = 1; i <= call.output_count(); ++i)
    outputs.push_back(call.apply(Where, {condition, call.input(i), call.input(i + call.output_count())}));
  return outputs;
}

}  // namespace

Table selection_operators() {
  return {{"Compress", compress},
          {"If", either_branch},
          {"NonMaxSuppression", non_max_suppression},
          {"NonZero", non_zero},
          {"TopK", top_k}};
}

}  // namespace lobula::operators
