// Operators that find positions, in each row of a matrix on its own.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// The `count` highest or lowest numbers in order, and their Int64 positions. The earlier of equals comes first, and
/// NaN is higher than any number.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  std::int64_t count = 1;
  bool highest = true;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// Of Bool [rows, size], the Int64 positions [rows, size] of what is true, followed by zeros, and the counts [rows, 1].
struct FindTrue {
  static constexpr std::string_view kName = "FindTrue";

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

/// For each position below `size`, the last place in a row of Int64 indices that names it, or -1. A negative index
/// counts from the end. It turns scattering into gathering, whose result no order of threads can change.
struct InvertIndices {
  static constexpr std::string_view kName = "InvertIndices";
  std::int64_t size = 0;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
