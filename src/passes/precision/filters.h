// A layer's weights, for pictures that are stored as bytes.
#pragma once

#include "graph/graph.h"

namespace lobula {

constexpr float kInt8Steps = 127;

/// For each channel: real = (byte - zero) * scale. A zero is a whole number.
struct Int8Coding {
  std::vector<float> scales;
  std::vector<float> zeros;
};

struct Int8Filters {
  Tensor weights;
  std::vector<float> scales;
  std::vector<float> bias;
};

/// A copy of a layer's bias or scales.
std::vector<float> numbers_in(const Value* constant);

/// The Conv's weights that give the same sums from pictures that are counted in steps of `scales`.
Tensor with_scales_folded(const Node& conv, const std::vector<float>& scales);

/// They give the Conv's sums from bytes that are padded with their zeros. `input_means` may be empty.
Int8Filters quantised_filters(const Node& conv, const Int8Coding& input, const std::vector<float>& input_means);

}  // namespace lobula
