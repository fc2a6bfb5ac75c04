#pragma once

#include <array>

#include "graph/op.h"
#include "graph/ops/function.h"

namespace lobula::ops {

struct Term {
  Function function = Function::Input;
  DataType type = DataType::Float32;  ///< Of the result.
  std::array<int, 3> operands{};      ///< Earlier terms; for Function::Input, the first is the input's number.
  float alpha = 0;
  float beta = 0;

  bool operator==(const Term&) const = default;
};

/// An element-wise expression over inputs that broadcast together. The last term is the result.
struct Map {
  static constexpr std::string_view kName = "Map";
  std::vector<Term> terms;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
