// Operators that pick, drop or place elements by position.
#include <numeric>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "graph/ops/gather.h"
#include "graph/ops/selection.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;

/// No position or distance in a tensor is larger, and sums of such numbers cannot overflow.
std::int64_t bounded(std::int64_t value) {
  return std::clamp(value, -limits::kTensorElements, limits::kTensorElements);
}

Value* slice_axis(Graph& graph, Value* x, int axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) fail<ModelError>("a step is 0; export the model again");
  const std::int64_t size = x->shape[axis];
  if (size == 0) return x;
  const auto place = [&](std::int64_t index, std::int64_t least) {
    return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
  };
  start = place(start, 0);
  end = place(end, step > 0 ? 0 : -1);
  step = bounded(step);
  const std::int64_t count = ceil_div(std::max<std::int64_t>(step > 0 ? end - start : start - end, 0), std::abs(step));
  return slice(graph, x, axis, start, count, count > 1 ? step : 1);
}

Values slices(const Call& call) {
  Value* x = call.input(0);
  const Integers starts = call.integers_either("starts", 1);
  const Integers ends = call.integers_either("ends", 2);
  const std::vector<int> axes = checked_axes(call.integers_either("axes", 3, count_up(std::ssize(starts))), x->rank());
  const Integers steps = call.has_input(4) ? call.integers_input(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    fail<ModelError>("starts, ends, axes and steps differ in length; export the model again");
  for (std::size_t i = 0; i < axes.size(); ++i) x = slice_axis(call.graph, x, axes[i], starts[i], ends[i], steps[i]);
  return {x};
}

Values split(const Call& call) {
  call.ignore({"num_outputs"});
  Value* x = call.input(0);
  const int axis = call.axis(0);
  const std::int64_t size = x->shape[axis];
  const auto count = static_cast<std::int64_t>(call.output_count());
  Integers sizes = call.integers_either("split", 1, Integers{});
  if (sizes.empty()) {
    const std::int64_t each = ceil_div(size, count);
    for (std::int64_t i = 0; i < count; ++i) sizes.push_back(std::clamp<std::int64_t>(size - i * each, 0, each));
  }
  std::ranges::transform(sizes, sizes.begin(), bounded);
  if (std::ssize(sizes) != count || std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}) != size)
    fail<ModelError>(
        "axis {} of {} does not split into {} parts of {}; use the input size that the model was exported for", axis,
        to_string(x->shape), count, to_string(sizes));
  Values parts;
  std::int64_t start = 0;
  for (const std::int64_t part : sizes)
    parts.push_back(slice(call.graph, x, axis, std::exchange(start, start + part), part));
  return parts;
}

std::int64_t checked_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size)
    fail<ModelError>("there is no index {} among {}; use the input size that the model was exported for", index, size);
  return index < 0 ? index + size : index;
}

Value* gather_any(Graph& graph, Value* x, int axis, Value* indices) {
  indices = cast(graph, indices, DataType::Int64);
  if (!indices->constant) return gather(graph, x, axis, indices);
  Integers positions;
  for (const std::int64_t index : indices->constant->values<std::int64_t>())
    positions.push_back(checked_index(index, x->shape[axis]));
  return reshape(graph, take(graph, x, axis, positions), with_axes(x->shape, axis, axis + 1, indices->shape));
}

Values gather_slices(const Call& call) { return {gather_any(call.graph, call.input(0), call.axis(0), call.input(1))}; }

Values gather_elements(const Call& call) {
  Value* x = call.input(0);
  Value* indices = cast(call.graph, call.input_of_rank(1, x->rank(), x->rank()), DataType::Int64);
  const int axis = call.axis(0);
  for (int other = 0; other < x->rank(); ++other)
    if (other != axis) x = slice(call.graph, x, other, 0, indices->shape[other]);
  return {call.graph.add(ops::Gather{axis}, {x, indices})};
}

/// The data as rows, and the number of the row that each tuple of indices names.
struct Rows {
  Value* data;
  Value* numbers;
};

Rows rows_named_by_tuples(const Call& call, std::int64_t batch_axes) {
  Graph& graph = call.graph;
  Value* x = call.input(0);
  Value* tuples = cast(graph, call.input_of_rank(1, 1), DataType::Int64);
  const int last = tuples->rank() - 1;
  if (batch_axes < 0 || batch_axes > last || batch_axes + tuples->shape[last] > x->rank())
    fail<ModelError>("indices of shape {} do not fit {}", to_string(tuples->shape), to_string(x->shape));
  const int first = static_cast<int>(batch_axes);
  const int end = first + static_cast<int>(tuples->shape[last]);

  const Shape shape(tuples->shape.begin(), tuples->shape.end() - 1);
  Value* numbers = reshape(graph, integer_list(graph, count_up(size_of_axes(x->shape, 0, first))),
                           with_axes(shape, first, last, Shape(last - first, 1)));
  for (int axis = first; axis < end; ++axis) {
    const auto size = static_cast<double>(x->shape[axis]);
    Value* indices = reshape(graph, slice(graph, tuples, last, axis - first, 1), shape);
    if (indices->constant)
      for (const std::int64_t index : indices->constant->values<std::int64_t>()) checked_index(index, x->shape[axis]);
    numbers = call.apply(Add, {call.apply_number(Mul, numbers, size), call.apply_number(Mod, indices, size)});
  }
  return {reshape(graph, x, with_axes(x->shape, 0, end, {size_of_axes(x->shape, 0, end)})),
          expand(graph, numbers, shape)};
}

Values gather_nd(const Call& call) {
  const Rows rows = rows_named_by_tuples(call, call.integer("batch_dims", 0));
  return {gather_any(call.graph, rows.data, 0, rows.numbers)};
}

/// Exporters write assignment to a slice this way. Each row comes from either the data or the updates.
Values scatter_nd(const Call& call) {
  call.choice("reduction", {"none"});
  Graph& graph = call.graph;
  const Rows rows = rows_named_by_tuples(call, 0);
  const std::int64_t size = rows.data->shape[0];
  const std::int64_t count = element_count(rows.numbers->shape);
  Value* updates = reshape(graph, call.input(2), with_axes(rows.data->shape, 0, 1, {count}));
  Value* places =
      reshape(graph, graph.add(ops::InvertIndices{size}, {reshape(graph, rows.numbers, {1, count})}), {size});
  Value* sources = call.apply(Where, {call.apply_number(Less, places, 0), integer_list(graph, count_up(size)),
                                      call.apply_number(Add, places, static_cast<double>(size))});
  return {reshape(graph, gather_any(graph, concat(graph, {rows.data, updates}, 0), 0, sources), call.input(0)->shape)};
}

Values scatter_elements(const Call& call) {
  call.choice("reduction", {"none"});
  Graph& graph = call.graph;
  Value* x = call.input(0);
  const int axis = call.axis(0);
  Value* indices = cast(graph, call.input_of_rank(1, x->rank(), x->rank()), DataType::Int64);
  Value* updates = call.input(2);
  if (updates->shape != indices->shape)
    fail<ModelError>("indices of shape {} do not fit updates of {}", to_string(indices->shape),
                     to_string(updates->shape));
  if (element_count(indices->shape) == 0) return {x};
  if (indices->constant)
    for (const std::int64_t index : indices->constant->values<std::int64_t>()) checked_index(index, x->shape[axis]);

  Value* rows = graph.add(ops::InvertIndices{x->shape[axis]}, {to_rows(graph, indices, axis)});
  Value* places = from_rows(graph, rows, indices->shape, axis);
  Value* moved = graph.add(ops::Gather{axis}, {updates, places});
  for (int other = 0; other < x->rank(); ++other) {
    const std::int64_t rest = x->shape[other] - places->shape[other];
    places = pad(graph, places, other, 0, rest, call.number(-1, DataType::Int64));
    moved = pad(graph, moved, other, 0, rest, call.number(0, x->type));
  }
  return {call.apply(Where, {call.apply_number(Less, places, 0), x, moved})};
}

std::int64_t source_of_padding(std::string_view mode, std::int64_t position, std::int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<std::int64_t>(position, 0, size - 1);
  const std::int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const std::int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

// In these two, a negative margin cuts elements off.
Value* fill_margins(Graph& graph, Value* x, int axis, std::int64_t before, std::int64_t after, Value* fill) {
  return slice(graph, pad(graph, x, axis, before, after, fill), axis, std::max<std::int64_t>(-before, 0),
               before + x->shape[axis] + after);
}

Value* repeat_margins(Graph& graph, Value* x, int axis, std::int64_t before, std::int64_t after,
                      std::string_view mode) {
  Integers positions = count_up(before + x->shape[axis] + after);
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t size = x->shape[axis] - first + std::min<std::int64_t>(after, 0);
  if (size < 1 && !positions.empty())
    fail<ModelError>("axis {} of {} has nothing to pad with", axis, to_string(x->shape));
  for (std::int64_t& position : positions) position = first + source_of_padding(mode, position - before - first, size);
  return take(graph, x, axis, positions);
}

Values pad_axes(const Call& call) {
  Value* x = call.input(0);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Integers pads = call.integers_either("pads", 1);
  const std::vector<int> axes =
      checked_axes(call.has_input(3) ? call.integers_input(3) : count_up(x->rank()), x->rank());
  if (pads.size() != 2 * axes.size()) fail<ModelError>("{} pads do not fit {} axes", pads.size(), axes.size());
  Value* fill =
      call.has_input(2) ? reshape(call.graph, call.input(2), {}) : call.number(call.real("value", 0), x->type);

  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t before = bounded(pads[i]);
    const std::int64_t after = bounded(pads[axes.size() + i]);
    x = mode == "constant" ? fill_margins(call.graph, x, axes[i], before, after, fill)
                           : repeat_margins(call.graph, x, axes[i], before, after, mode);
  }
  return {x};
}

Values triangle(const Call& call) {
  Value* x = call.input_of_rank(0, 2);
  const std::int64_t rows = x->shape[x->rank() - 2];
  Value* row = reshape(call.graph, integer_list(call.graph, count_up(rows)), {rows, 1});
  Value* diagonal = call.apply(Sub, {integer_list(call.graph, count_up(x->shape.back())), row});
  Value* edge = call.has_input(1) ? reshape(call.graph, call.input(1), {}) : call.number(0, DataType::Int64);
  Value* kept = call.apply(LessOrEqual, call.flag("upper", true) ? Values{edge, diagonal} : Values{diagonal, edge});
  return {call.apply(Where, {kept, x, call.number(0, x->type)})};
}

Values one_hot(const Call& call) {
  Graph& graph = call.graph;
  const Shape& shape = call.input(0)->shape;
  const int rank = call.input(0)->rank() + 1;
  const int axis = checked_axis(call.integer("axis", -1), rank);
  const std::int64_t depth = call.integer_input(1);
  Value* indices = reshape(graph, cast(graph, call.input(0), DataType::Int64), with_axes(shape, axis, axis, {1}));
  Value* classes = along_axis(graph, integer_list(graph, count_up(depth)), axis, rank);
  Value* from_end = call.apply_number(Sub, classes, static_cast<double>(depth));
  Value* hot = call.apply(Or, {call.apply(Equal, {indices, classes}), call.apply(Equal, {indices, from_end})});
  Value* values = reshape(graph, call.input(2), {2});
  return {call.apply(Where, {hot, slice(graph, values, 0, 1, 1), slice(graph, values, 0, 0, 1)})};
}

}  // namespace

Table indexing_operators() {
  return {{"Gather", gather_slices},
          {"GatherElements", gather_elements},
          {"GatherND", gather_nd},
          {"OneHot", one_hot},
          {"Pad", pad_axes},
          {"Scatter", scatter_elements},
          {"ScatterElements", scatter_elements},
          {"ScatterND", scatter_nd},
          {"Slice", slices},
          {"Split", split},
          {"Trilu", triangle}};
}

}  // namespace lobula::operators
