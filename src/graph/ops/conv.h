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
/// epilogue's operands.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  std::int64_t groups = 1;
  std::vector<EpilogueStep> epilogue;
  /// If not empty, there are several outputs, which take this many filters each. Only with one group and no operands.
  std::vector<std::int64_t> split;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
