#pragma once

#include <bit>

#include "lobula/tensor.h"

namespace lobula {

/// Float32 from bfloat16 numbers, which are floats' upper halves, held bit for bit in a Float16 tensor.
inline Tensor widen_bfloats(const Tensor& upper_halves) {
  Tensor floats(DataType::Float32, upper_halves.shape());
  std::ranges::transform(upper_halves.values<Half>(), floats.values<float>().begin(),
                         [](Half half) { return std::bit_cast<float>(std::uint32_t{half.bits} << 16); });
  return floats;
}

}  // namespace lobula
