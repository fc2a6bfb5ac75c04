#pragma once

#include "graph/ops/map.h"

namespace lobula {

/// real * factor + offset, rounded with ties to even and saturated. Inputs 1 and 2 hold a number for each channel.
inline ops::Map quantising_map() {
  using enum ops::Function;
  constexpr DataType kReal = DataType::Float32;
  return {{{Input, kReal, {0}},
           {Input, kReal, {1}},
           {Input, kReal, {2}},
           {Mul, kReal, {0, 1}},
           {Add, kReal, {3, 2}},
           {Round, kReal, {4}},
           {Cast, DataType::Int8, {5}}}};
}

}  // namespace lobula
