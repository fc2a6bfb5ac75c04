#include "passes/view_algebra.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace lobula {
namespace {

struct Range {
  std::int64_t first = 0;
  std::int64_t last = 0;
};

/// The range of a view's positions modulo `period`: the whole period, unless they keep to a part of it.
Range residues(const View& view, std::int64_t period) {
  Range range{view.offset % period, view.offset % period};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const std::int64_t reach = view.strides[axis] % period * (view.shape[axis] - 1);
    (reach < 0 ? range.first : range.last) += reach;
  }
  return range.first >= 0 && range.last < period ? range : Range{0, period - 1};
}

}  // namespace

std::optional<View> reshaped(const View& view, const Shape& shape) {
  View result{view.buffer, view.type, view.offset, shape, dense_strides(shape)};
  if (element_count(shape) == 0) return result;
  // New axes are dealt out, innermost first, from a run of old axes that step evenly through memory.
  std::int64_t run = 1;
  std::int64_t stride = 1;
  std::size_t old_axis = view.shape.size();
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      if (view.shape[--old_axis] == 1) continue;
      if (run == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != stride * run) return std::nullopt;
      run *= view.shape[old_axis];
    }
    result.strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return result;
}

View transposed(const View& view, const std::vector<int>& order) {
  View result = view;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = view.shape[order[axis]];
    result.strides[axis] = view.strides[order[axis]];
  }
  return result;
}

View sliced(const View& view, int axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  View result = view;
  result.shape[axis] = count;
  if (count > 0) result.offset += start * view.strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

View expanded(const View& view, const Shape& shape) {
  return {view.buffer, view.type, view.offset, shape, broadcast_strides(view.shape, view.strides, shape)};
}

std::optional<View> relocated(const View& view, const View& from, const View& to) {
  // A position in the old buffer is read as digits, one for each of these loops. The view keeps its form if walking
  // it never carries from one digit into the next.
  const Loops loops = simplify({from.shape, {from.strides, to.strides}});
  std::vector<Range> digits(loops.shape.size());
  bool exact = true;
  const auto convert = [&](std::int64_t distance, std::int64_t down, std::int64_t up) {
    std::int64_t moved = 0;
    for (std::size_t i = 0; i < digits.size(); ++i) {
      const std::int64_t digit = distance / loops.strides[0][i];
      distance %= loops.strides[0][i];
      moved += digit * loops.strides[1][i];
      digits[i].first += digit * down;
      digits[i].last += digit * up;
    }
    exact &= distance == 0;
    return moved;
  };

  View result{to.buffer, to.type, to.offset + convert(view.offset, 1, 1), view.shape, view.strides};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const std::int64_t moves = view.shape[axis] - 1;
    const std::int64_t stride = view.strides[axis];
    if (moves > 0) result.strides[axis] = stride < 0 ? convert(stride, moves, 0) : convert(stride, 0, moves);
  }
  for (std::size_t i = 0; i < digits.size(); ++i) exact &= digits[i].first >= 0 && digits[i].last < loops.shape[i];
  return exact ? std::optional(result) : std::nullopt;
}

bool may_overlap(const View& a, const View& b) {
  if (a.buffer != b.buffer) return false;
  Strides periods = a.strides;
  periods.push_back(std::numeric_limits<std::int64_t>::max());
  return std::ranges::all_of(periods, [&](std::int64_t period) {
    if (period <= 0) return true;
    const Range first = residues(a, period);
    const Range second = residues(b, period);
    return first.first <= second.last && second.first <= first.last;
  });
}

}  // namespace lobula
