// Index arithmetic on shapes and strides. Strides count elements, and may be zero or negative.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lobula/tensor.h"

namespace lobula {

using Strides = std::vector<std::int64_t>;

Strides dense_strides(const Shape& shape);

/// NumPy's rule. Throws ModelError if the shapes do not fit.
Shape broadcast(const Shape& a, const Shape& b);

/// The strides that read an array of `shape` and `strides` as if it had been broadcast to `target`.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// Copies every element of `shape` between two strided arrays.
void copy_strided(const Shape& shape, std::size_t element_bytes, const std::byte* from, const Strides& from_strides,
                  std::byte* to, const Strides& to_strides);

/// One loop nest over several strided arrays.
struct Loops {
  Shape shape;
  std::vector<Strides> strides;  ///< For each array.
};

/// The same elements in the fewest loops (at least one), the innermost being where the first array is densest.
Loops simplify(const Loops& loops);

}  // namespace lobula
