#include "graph/ops/custom.h"

#include "base/dispatch.h"
#include "base/fail.h"

namespace lobula::ops {

std::vector<ValueType> Custom::infer(Types /*inputs*/) const {
  std::vector<ValueType> outputs;
  for (const auto& [type, shape] : definition->outputs(node)) {
    if (element_count(shape) == 0) fail<ModelError>("its shape rule gives {}, which has no elements", to_string(shape));
    if (is_floating(type) && type != DataType::Float32)
      fail<ModelError>("its shape rule gives {}; real outputs are float32 at any precision", to_string(type));
    outputs.push_back({type, shape});
  }
  if (outputs.empty()) fail<ModelError>("its shape rule gives no output");
  return outputs;
}

void Custom::evaluate(Inputs inputs, Outputs outputs) const {
  const std::vector<Tensor> given(outputs.begin(), outputs.end());
  definition->compute(node, inputs, outputs);
  for (std::size_t i = 0; i < given.size(); ++i)
    if (outputs[i].type() != given[i].type() || outputs[i].shape() != given[i].shape())
      fail<ModelError>("the operator {} computed {} {}, where its shape rule gives {} {}", definition->type,
                       to_string(outputs[i].type()), to_string(outputs[i].shape()), to_string(given[i].type()),
                       to_string(given[i].shape()));
}

}  // namespace lobula::ops
