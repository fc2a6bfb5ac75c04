#pragma once

#include "graph/op.h"
#include "lobula/extend.h"

namespace lobula::ops {

/// A node of an operator that the program registered. No pass looks into it, and a batch runs it once for each copy.
struct Custom {
  static constexpr std::string_view kName = "Custom";
  const CustomOperator* definition = nullptr;
  CustomNode node;

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
