#include "import/operators/pieces.h"

#include <numeric>

#include "base/limits.h"
#include "graph/ops/gather.h"

namespace lobula::operators {

void require_table_size(std::int64_t rows, std::int64_t columns) {
  if (rows < 0 || columns < 0 || rows > limits::kComputedConstantElements / std::max<std::int64_t>(columns, 1))
    fail<ModelError>("a table of {}x{} entries is outside the limit of {}; use a smaller size", rows, columns,
                     limits::kComputedConstantElements);
}

Integers count_up(std::int64_t count) {
  require_table_size(count);
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Value* integer_list(Graph& graph, const Integers& values) {
  return graph.add_constant(Tensor::from({std::ssize(values)}, values));
}

std::int64_t size_of_axes(const Shape& shape, int first, int end) {
  return element_count({shape.begin() + first, shape.begin() + end});
}

Shape with_axes(Shape shape, int first, int end, const Shape& sizes) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), sizes.begin(), sizes.end());
  return shape;
}

Value* along_axis(Graph& graph, Value* list, int axis, int rank) {
  const std::int64_t count = element_count(list->shape);
  if (count == 1) return reshape(graph, list, {});
  return reshape(graph, list, with_axes(Shape(rank - axis, 1), 0, 1, {count}));
}

Value* to_rows(Graph& graph, Value* x, int axis) {
  const std::int64_t outer = size_of_axes(x->shape, 0, axis);
  const std::int64_t inner = size_of_axes(x->shape, axis + 1, x->rank());
  if (inner != 1) x = swap_last_axes(graph, reshape(graph, x, {outer, x->shape[axis], inner}));
  return reshape(graph, x, {outer * inner, x->shape[inner != 1 ? 2 : axis]});
}

Value* from_rows(Graph& graph, Value* rows, const Shape& shape, int axis) {
  const std::int64_t length = rows->shape[1];
  const std::int64_t inner = size_of_axes(shape, axis + 1, static_cast<int>(shape.size()));
  if (inner != 1) rows = swap_last_axes(graph, reshape(graph, rows, {size_of_axes(shape, 0, axis), inner, length}));
  return reshape(graph, rows, with_axes(shape, axis, axis + 1, {length}));
}

Value* corners_of(Graph& graph, Value* centres, Value* sizes) {
  const auto as_row = [&](Value* x) {
    return reshape(graph, x, with_axes(x->shape, x->rank() - 1, x->rank(), {1, 2}));
  };
  Value* halves = graph.add_constant(Tensor::from<float>({2, 1}, {-0.5F, 0.5F}));
  Value* corners =
      apply(graph, ops::Function::Add, {as_row(centres), apply(graph, ops::Function::Mul, {as_row(sizes), halves})});
  return reshape(graph, corners, with_axes(corners->shape, corners->rank() - 2, corners->rank(), {4}));
}

Value* take(Graph& graph, Value* x, int axis, const Integers& positions) {
  const std::int64_t count = std::ssize(positions);
  const std::int64_t step = count > 1 ? positions[1] - positions[0] : 1;
  const auto uneven = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (step != 0 && std::ranges::adjacent_find(positions, uneven) == positions.end())
    return slice(graph, x, axis, count > 0 ? positions[0] : 0, count, step);
  if (x->type != DataType::Float32) return gather(graph, x, axis, integer_list(graph, positions));
  Taps taps(count, 1);
  for (const std::int64_t position : positions) taps.add(position, 1);
  return taps.resample(graph, x, axis);
}

Value* gather(Graph& graph, Value* x, int axis, Value* indices) {
  const std::int64_t count = element_count(indices->shape);
  Value* list = reshape(graph, indices, with_axes(Shape(x->rank(), 1), axis, axis + 1, {count}));
  Value* spread = expand(graph, list, with_axes(x->shape, axis, axis + 1, {count}));
  return reshape(graph, graph.add(ops::Gather{axis}, {x, spread}), with_axes(x->shape, axis, axis + 1, indices->shape));
}

Value* pad(Graph& graph, Value* x, int axis, std::int64_t before, std::int64_t after, Value* fill) {
  const auto margin = [&](std::int64_t size) {
    return expand(graph, fill, with_axes(x->shape, axis, axis + 1, {size}));
  };
  Values parts{x};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(margin(after));
  return concat(graph, parts, axis);
}

Value* reduce(Graph& graph, Value* x, ops::Reduce::Kind kind, std::vector<int> axes) {
  std::ranges::sort(axes);
  while (!axes.empty()) {  // Neighbouring axes go as one.
    const int end = axes.back() + 1;
    int first = end;
    for (; !axes.empty() && axes.back() == first - 1; axes.pop_back()) --first;
    const Shape kept = with_axes(x->shape, first, end, Shape(end - first, 1));
    x = reshape(graph, x, with_axes(x->shape, first, end, {size_of_axes(x->shape, first, end)}));
    x = reshape(graph, graph.add(ops::Reduce{kind, first}, {x}), kept);
  }
  return x;
}

Taps::Taps(std::int64_t outputs, std::int64_t each) : shape{outputs, each} { require_table_size(outputs, each); }

void Taps::add(std::int64_t position, double weight) {
  positions.push_back(static_cast<std::int32_t>(position));
  weights.push_back(static_cast<float>(weight));
}

Value* Taps::resample(Graph& graph, Value* x, int axis) const {
  return graph.add(ops::Resample{axis}, {x, graph.add_constant(Tensor::from(shape, positions)),
                                         graph.add_constant(Tensor::from(shape, weights))});
}

}  // namespace lobula::operators
