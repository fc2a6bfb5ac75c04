#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// [..., m, k] times [..., k, n]. The ranks are equal, and the leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// softmax(scale * queries . keys) . values, for queries [n, heads, rows, depth], keys [n, heads, columns, depth] and
/// values [n, heads, columns, width]. The result is [n, heads, rows, width].
struct Attention {
  static constexpr std::string_view kName = "Attention";
  float scale = 1;
  bool keeps_fp32 = false;  ///< As for Conv.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
