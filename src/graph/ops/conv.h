#pragma once

#include "graph/op.h"
#include "graph/ops/function.h"
#include "graph/ops/window.h"

namespace lobula::ops {

/// Applied to each sum after its bias: an activation, Add or PRelu. An epilogue has at most one of each of the
/// last two.
struct EpilogueStep {
  Function function = Function::Relu;
  float alpha = 0;
  float beta = 0;
  /// The node input that holds the second operand: for Add a residual of the output's shape, for PRelu constant
  /// slopes [filters].
  int operand = -1;

  bool operator==(const EpilogueStep&) const = default;
};

/// Inputs: pictures [n, channels, h, w], weights [filters, channels / groups, kh, kw], bias [filters], then the
/// operands that the epilogue and the attributes name.
///
/// Pictures and a residual are each Float32 or Int8. Int8 pictures take Int8 weights, except in a depthwise layer,
/// whose weights are always Float32. For each filter, in real numbers:
///   sum    = (pictures . weights) * weight_scale + bias
///   result = the epilogue of the sum, whose Add takes residual * residual_scale
///   output = result, or for Int8, result * output_factor + output_offset, rounded with ties to even and saturated
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  std::int64_t groups = 1;
  std::vector<EpilogueStep> epilogue;
  /// If not empty, there are several outputs, which take this many filters each. Only with one group, and no
  /// operand in the epilogue.
  std::vector<std::int64_t> split;

  // Node inputs that hold constants [filters], or -1.
  int weight_scales = -1;     ///< Given just if the weights are Int8.
  int residual_scales = -1;   ///< Given just if the residual is Int8.
  int output_factors = -1;    ///< If given, all the outputs are Int8.
  int output_offsets = -1;    ///< Only with output_factors.
  bool counts_steps = false;  ///< The outputs are Int8, with no need of factors.
  /// The node input that holds constants [channels] to pad the pictures with, in place of 0. Only with Int8 weights.
  int pad_values = -1;
  /// Whether weights, pictures and outputs are stored as FP32 even in an FP16 plan, where they would overflow.
  bool keeps_fp32 = false;
  /// Each pixel of the residual serves a square of outputs with this side.
  std::int64_t residual_repeat = 1;

  bool writes_int8() const { return output_factors >= 0 || counts_steps; }
  bool is_depthwise(std::int64_t channels, std::int64_t filters) const {
    return groups > 1 && groups == channels && groups == filters;
  }
  /// The node input that holds the residual, or -1.
  int residual() const;
  /// What each tap adds to its filter's sum when it falls on the padding, as [filters, kh, kw].
  Tensor padding_sums(const Tensor& weights, const Tensor& scales, const Tensor& pads) const;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
