#pragma once

#include "graph/graph.h"

namespace lobula {

/// For a back end with no INT8 kernels: rewrites quantised convolutions, and the Int8 values between them, to work on
/// Float32 values that hold the same integers. The results differ only where a sum lies within FP32's error of a half.
void simulate_int8(Graph& graph);

}  // namespace lobula
