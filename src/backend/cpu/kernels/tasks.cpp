#include "backend/cpu/kernels/tasks.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace lobula::cpu {
namespace {

/// The loop along which some array is contiguous although it is not along the last.
std::optional<Index> transposed_axis(const Loops& loops) {
  for (const Strides& strides : loops.strides) {
    const auto unit = std::ranges::find(strides, 1);
    if (std::abs(strides.back()) > 1 && unit != strides.end()) return unit - strides.begin();
  }
  return std::nullopt;
}

/// The innermost loop before the last that fills a block, or else the longest.
Index long_axis(const Loops& loops, Index enough) {
  Index best = std::ssize(loops.shape) - 2;
  for (Index axis = best; axis >= 0 && loops.shape[best] < enough; --axis)
    if (loops.shape[axis] > loops.shape[best]) best = axis;
  return best;
}

void move_before_last(std::vector<Index>& values, Index axis) {
  std::rotate(values.begin() + axis, values.begin() + axis + 1, values.end() - 1);
}

}  // namespace

Panels::Panels(Index filters, const Routines& routines, Index wanted) : filters_(filters), lanes_(routines.lanes) {
  const Index vectors = ceil_div(filters, lanes_);
  const Index widest = std::min<Index>(std::max<Index>(vectors / wanted, 2), routines.panel_vectors);
  step_ = ceil_div(vectors, ceil_div(vectors, widest)) * lanes_;
}

ProductParts cut_product(const ProductSize& size, int threads) {
  ProductParts parts{ceil_div(size.rows, size.most_rows), 1};
  const Index most_row_parts = std::max(size.rows / size.fewest_rows, parts.rows);
  const auto balanced = [&] {
    return parts.rows * parts.panels % threads == 0 || parts.rows * parts.panels > 8 * threads;
  };
  while (!balanced()) {
    Index more_panels = parts.panels + 1;
    while (more_panels < size.panels && size.panels % more_panels != 0) ++more_panels;
    const bool can_cut_rows = parts.rows < most_row_parts;
    const bool weights_dominate =
        size.panels * size.panel_floats * parts.rows > size.rows * size.row_floats * parts.panels;
    if (more_panels <= size.panels && (!can_cut_rows || weights_dominate)) {
      parts.panels = more_panels;
    } else if (can_cut_rows) {
      ++parts.rows;
    } else {
      break;
    }
  }
  return parts;
}

Blocks::Blocks(Loops loops, Index elements, bool whole_rows) : loops_(std::move(loops)) {
  loops_.shape.insert(loops_.shape.begin(), 1);  // So that there is always a loop for the rows.
  for (Strides& strides : loops_.strides) strides.insert(strides.begin(), 0);

  const Index all_columns = loops_.shape.back();
  const std::optional<Index> transposed = transposed_axis(loops_);
  const Index row_axis = transposed.value_or(long_axis(loops_, std::min<Index>(elements / all_columns, kMaxLanes)));
  move_before_last(loops_.shape, row_axis);
  for (Strides& strides : loops_.strides) move_before_last(strides, row_axis);

  // A transposed array should give each block whole cache lines, and its short rows all at once.
  const Index all_rows = loops_.shape[loops_.shape.size() - 2];
  const Index many_rows = whole_rows ? kMaxLanes : elements / (2 * kMaxLanes);
  const Index transposed_rows = all_rows <= 2 * many_rows ? all_rows : many_rows;
  const Index fewest_rows = transposed ? transposed_rows : 1;
  columns_ = whole_rows ? all_columns : std::min(all_columns, round_up(elements / fewest_rows, kMaxLanes));
  rows_ = std::clamp(elements / columns_, fewest_rows, all_rows);
  count_ = ceil_div(all_rows, rows_) * ceil_div(all_columns, columns_);
  for (std::size_t axis = 0; axis + 2 < loops_.shape.size(); ++axis) count_ *= loops_.shape[axis];
}

Blocks::Block Blocks::operator[](Index number) const {
  const Shape& shape = loops_.shape;
  const std::size_t last = shape.size() - 1;
  Block block;
  for (std::size_t axis = shape.size(); number > 0 && axis-- > 0;) {
    const Index step = axis == last ? columns_ : (axis + 1 == last ? rows_ : 1);
    const Index steps = ceil_div(shape[axis], step);
    block.position[axis] = number % steps * step;
    number /= steps;
  }
  block.rows = std::min(rows_, shape[last - 1] - block.position[last - 1]);
  block.columns = std::min(columns_, shape[last] - block.position[last]);
  return block;
}

Loops with_axis_last(Loops loops, int axis) {
  const Index size = std::exchange(loops.shape[axis], 1);
  Loops result = simplify(loops);
  result.shape.push_back(size);
  for (std::size_t i = 0; i < loops.strides.size(); ++i) result.strides[i].push_back(loops.strides[i][axis]);
  return result;
}

Strided<const float> with_contiguous_rows(const Routines& routines, Index rows, Index columns,
                                          const Strided<const float>& matrix, float* room) {
  if (matrix.column_step == 1) return matrix;
  routines.copy(rows, columns, matrix, {room, columns});
  return {room, columns};
}

}  // namespace lobula::cpu
