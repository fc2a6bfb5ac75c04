// The Maps between real and Int8 values. Their second input holds a number for each channel.
#pragma once

#include "graph/ops/map.h"

namespace lobula {

/// real * factor, rounded with ties to even and saturated.
inline ops::Map quantising_map() {
  using enum ops::Function;
  constexpr DataType kReal = DataType::Float32;
  return {{{Input, kReal, {0}},
           {Input, kReal, {1}},
           {Mul, kReal, {0, 1}},
           {Round, kReal, {2}},
           {Cast, DataType::Int8, {3}}}};
}

/// integer * scale
inline ops::Map dequantising_map() {
  using enum ops::Function;
  constexpr DataType kReal = DataType::Float32;
  return {{{Input, DataType::Int8, {0}}, {Input, kReal, {1}}, {Cast, kReal, {0}}, {Mul, kReal, {2, 1}}}};
}

}  // namespace lobula
