// Arrangements of primitives that several families of operators use.
#pragma once

#include "graph/ops/reductions.h"
#include "import/operators/call.h"

namespace lobula::operators {

/// Throws ModelError if a table of rows x columns entries is negative or too large to make at loading.
void require_table_size(std::int64_t rows, std::int64_t columns = 1);
/// 0, 1, ... count - 1.
Integers count_up(std::int64_t count);
Value* integer_list(Graph& graph, const Integers& values);

/// The elements in axes `first` up to, but without, `end`.
std::int64_t size_of_axes(const Shape& shape, int first, int end);
/// The shape with `sizes` in place of those axes.
Shape with_axes(Shape shape, int first, int end, const Shape& sizes);
/// Reshapes a list so that it broadcasts along one axis of a value of `rank` axes. One element becomes a scalar.
Value* along_axis(Graph& graph, Value* list, int axis, int rank);

/// The lines along an axis as the rows of a matrix.
Value* to_rows(Graph& graph, Value* x, int axis);
/// Undoes that for a value of `shape`. The rows may have changed their length.
Value* from_rows(Graph& graph, Value* rows, const Shape& shape, int axis);

/// Corners along the last axis, of boxes whose centres and sizes have two numbers each there.
Value* corners_of(Graph& graph, Value* centres, Value* sizes);

/// The elements at known positions along an axis, by the cheapest means. Positions are in range.
Value* take(Graph& graph, Value* x, int axis, const Integers& positions);
/// Takes elements at the Int64 `indices`, whose axes stand in for `axis`.
Value* gather(Graph& graph, Value* x, int axis, Value* indices);
/// Adds copies of the scalar `fill` at both ends of an axis.
Value* pad(Graph& graph, Value* x, int axis, std::int64_t before, std::int64_t after, Value* fill);
/// The axes stay, with size 1.
Value* reduce(Graph& graph, Value* x, ops::Reduce::Kind kind, std::vector<int> axes);

/// The table of an ops::Resample, filled one output after another.
struct Taps {
  Taps(std::int64_t outputs, std::int64_t each);
  void add(std::int64_t position, double weight);
  Value* resample(Graph& graph, Value* x, int axis) const;

  Shape shape;
  std::vector<std::int32_t> positions;
  std::vector<float> weights;
};

}  // namespace lobula::operators
