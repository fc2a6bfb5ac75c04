// Operators that work along one axis.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// The axis stays, with size 1. The Arg kinds give the Int64 index of the first extreme.
struct Reduce {
  enum class Kind : std::uint8_t { Sum, Mean, Max, Min, Product, ArgMax, ArgMin };

  static constexpr std::string_view kName = "Reduce";
  Kind kind = Kind::Sum;
  int axis = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int axis = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// The sum of weights[i] * softmax(x)[i], which is how a detector turns a distribution over bins into a distance.
/// The axis stays, with size 1.
struct SoftmaxMean {
  static constexpr std::string_view kName = "SoftmaxMean";
  int axis = 0;
  std::vector<float> weights;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias. Inputs: x, then scale and bias, which broadcast to x.
struct Normalize {
  static constexpr std::string_view kName = "Normalize";
  int axis = 0;
  float epsilon = 1e-5F;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
