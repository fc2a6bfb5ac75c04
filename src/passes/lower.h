#pragma once

#include "graph/graph.h"
#include "passes/program.h"

namespace lobula {

/// How a back end wants activations stored. These operands are *packed*, which means that they are Int8 or have
/// `activation_type` (Float32 in a step that `keeps_fp32`), a stride of 1 on one axis, and an offset and other strides
/// that are multiples of `alignment` bytes:
///   Conv       pictures, residuals and outputs, on the channel axis
///   Pool       input and output, on the channel axis
///   Attention  all four, on the last axis
/// Their other strides are positive, even where the size is 1. What lies past the last channel is not the step's to
/// write, and may hold anything. A first convolution (see is_stem) and all other steps take any strides.
struct LayoutRules {
  DataType activation_type = DataType::Float32;
  std::int64_t alignment = 1;  ///< In bytes.
};

/// Whether the step is a dense convolution of at most four channels, which reads its pictures as they are.
bool is_stem(const Step& step);

/// Chooses every value's layout, so that re-indexing and Concat need no copy wherever the rules allow.
Program lower(const Graph& graph, const LayoutRules& rules);

}  // namespace lobula
