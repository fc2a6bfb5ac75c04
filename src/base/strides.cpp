#include "base/strides.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/fail.h"

namespace lobula {
namespace {

void copy_axis(const Loops& loops, std::size_t axis, std::int64_t bytes, const std::byte* from, std::byte* to) {
  const std::int64_t count = loops.shape[axis];
  const std::int64_t to_step = loops.strides[0][axis] * bytes;
  const std::int64_t from_step = loops.strides[1][axis] * bytes;
  if (axis + 1 < loops.shape.size()) {
    for (std::int64_t i = 0; i < count; ++i) copy_axis(loops, axis + 1, bytes, from + i * from_step, to + i * to_step);
  } else if (to_step == bytes && from_step == bytes) {
    std::memcpy(to, from, count * bytes);
  } else if (bytes == 4) {  // A constant size turns the call into one move.
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, 4);
  } else {
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
  }
}

}  // namespace

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = result[result.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != size && shorter[axis] != 1)
      fail<ModelError>("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] != 1) result[target.size() - shape.size() + axis] = strides[axis];
  return result;
}

void copy_strided(const Shape& shape, std::size_t element_bytes, const std::byte* from, const Strides& from_strides,
                  std::byte* to, const Strides& to_strides) {
  if (element_count(shape) == 0) return;
  copy_axis(simplify({shape, {to_strides, from_strides}}), 0, static_cast<std::int64_t>(element_bytes), from, to);
}

Loops simplify(const Loops& loops) {
  std::vector<std::size_t> order(loops.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t axis) { return std::abs(loops.strides[0][axis]); });

  const std::size_t arrays = loops.strides.size();
  Loops result{{}, std::vector<Strides>(arrays)};
  for (const std::size_t axis : order) {
    const std::int64_t size = loops.shape[axis];
    if (size == 1) continue;
    bool joins = !result.shape.empty();
    for (std::size_t i = 0; joins && i < arrays; ++i) joins = result.strides[i].back() == loops.strides[i][axis] * size;
    if (!joins) result.shape.push_back(1);
    result.shape.back() *= size;
    for (std::size_t i = 0; i < arrays; ++i) {
      result.strides[i].resize(result.shape.size());
      result.strides[i].back() = loops.strides[i][axis];
    }
  }
  if (result.shape.empty()) return {{1}, std::vector<Strides>(arrays, Strides{1})};
  return result;
}

}  // namespace lobula
