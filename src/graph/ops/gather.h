// Operators that read at positions that strides cannot describe.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// ONNX's GatherElements: data and Int64 indices of one rank, giving the indices' shape. Off the axis, the two
/// shapes are equal. A negative index counts from the end; one that is still out of range is clamped.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  int axis = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Along one axis, out[i] = the sum over t of weights[i, t] * x[positions[i, t]]. Inputs: x, constant Int32
/// positions [size, taps], constant weights [size, taps]. Every kind of resizing is one of these for each axis.
struct Resample {
  static constexpr std::string_view kName = "Resample";
  int axis = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
