#include "graph/op.h"

namespace lobula {

std::vector<Tensor> Op::evaluate(Inputs inputs) const {
  std::vector<ValueType> types;
  for (const Tensor& input : inputs) types.push_back({input.type(), input.shape()});
  std::vector<Tensor> outputs;
  for (const ValueType& output : infer(types)) outputs.emplace_back(output.type, output.shape);
  held_->evaluate(inputs, outputs);
  return outputs;
}

}  // namespace lobula
