// Operators that only re-index. Lowering turns them into strides, so they cost nothing to run.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  std::vector<int> order;  ///< Output axis i is input axis order[i].

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Elements start, start + step, ... along one axis.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;  ///< May be negative.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Broadcasts to `shape`.
struct Expand {
  static constexpr std::string_view kName = "Expand";
  Shape shape;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

struct Concat {
  static constexpr std::string_view kName = "Concat";
  int axis = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
