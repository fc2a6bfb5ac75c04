// Ways to cut work into tasks.
#pragma once

#include <array>

#include "backend/cpu/simd/routines.h"
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/strides.h"

namespace lobula::cpu {

struct Range {
  Index first = 0;
  Index count = 0;

  Index end() const { return first + count; }
};

/// One of `parts` ranges that cover `total`, and whose sizes differ by one at most.
inline Range part_of(Index total, Index parts, Index part) {
  const Index first = total * part / parts;
  return {first, total * (part + 1) / parts - first};
}

/// Filters, cut into the panels that Routines::multiply takes. All but the last have the same number of vectors.
class Panels {
 public:
  /// Panels narrow, down to two vectors, until there are `wanted`.
  Panels(Index filters, const Routines& routines, Index wanted = 1);

  Index count() const { return ceil_div(filters_, step_); }
  Range filters(Index panel) const { return {panel * step_, std::min(step_, filters_ - panel * step_)}; }
  /// The filters of a panel, and of all panels, in whole vectors.
  Index width(Index panel) const { return round_up(filters(panel).count, lanes_); }
  Index total_width() const { return round_up(filters_, lanes_); }

 private:
  Index filters_;
  Index lanes_;
  Index step_;
};

/// A product of some rows, such as pixels, and some panels.
struct ProductSize {
  Index rows = 0;
  Index row_floats = 0;
  Index fewest_rows = 1;  ///< That make a task worth its cost.
  Index most_rows = 0;    ///< That fit the cache.
  Index panels = 1;
  Index panel_floats = 0;
};

/// Each task takes one part of the rows and one part of the panels.
struct ProductParts {
  Index rows = 1;
  Index panels = 1;
};

/// Makes enough tasks to keep the threads equally busy, cutting whichever side saves them more reading.
ProductParts cut_product(const ProductSize& size, int threads);

/// A loop nest over several arrays, cut into matrices.
class Blocks {
 public:
  struct Block {
    Index rows = 0;
    Index columns = 0;
    std::array<Index, limits::kTensorAxes + 2> position{};
  };

  /// The columns run along the last loop, and the rows along whichever other loop makes them quick to copy.
  /// A block has about `elements`, and with `whole_rows` all the columns.
  Blocks(Loops loops, Index elements, bool whole_rows);

  Index count() const { return count_; }
  Index largest() const { return rows_ * columns_; }
  Block operator[](Index number) const;

  /// The block's part of the array whose first element is at `data`.
  template <class T>
  Strided<T> of(const Block& block, std::size_t array, T* data) const {
    const Strides& strides = loops_.strides[array];
    for (std::size_t axis = 0; axis < strides.size(); ++axis) data += block.position[axis] * strides[axis];
    return {data, strides[strides.size() - 2], strides.back()};
  }

 private:
  Loops loops_;
  Index rows_;
  Index columns_;
  Index count_;
};

/// The loops with all but `axis` simplified, and that one last. The arrays need not agree on its size.
Loops with_axis_last(Loops loops, int axis);

/// The matrix itself if its rows are contiguous, or else a dense copy in `room`.
Strided<const float> with_contiguous_rows(const Routines& routines, Index rows, Index columns,
                                          const Strided<const float>& matrix, float* room);

}  // namespace lobula::cpu
