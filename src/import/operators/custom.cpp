#include "import/operators/custom.h"

#include <mutex>

#include "graph/ops/custom.h"
#include "import/instantiate.h"
#include "import/operators/table.h"

namespace lobula {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, CustomOperator> operators;  ///< By domain and type.
};

/// Never destroyed, since plans that point into it may run until the process ends.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

const CustomOperator* find(const NetworkNode& node) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().operators.find({node.domain, node.type});
  return found != registry().operators.end() ? &found->second : nullptr;
}

}  // namespace

void register_operator(const CustomOperator& custom) {
  if (custom.type.empty() || !custom.outputs || !custom.compute)
    fail<InputError>("an operator needs a type, a shape rule (outputs) and a CPU function (compute)");
  const NetworkNode node{.type = custom.type, .domain = custom.domain == "ai.onnx" ? "" : custom.domain};
  if (operators::is_built_in(node))
    fail<InputError>("the operator {} is built in; give yours another type or domain", node.type);
  const std::scoped_lock lock(registry().mutex);
  if (!registry().operators.try_emplace({node.domain, node.type}, custom).second)
    fail<InputError>("the operator {} of the domain '{}' is registered already; register it once", node.type,
                     node.domain);
}

namespace operators {

bool is_built_in(const NetworkNode& node) {
  // Exporters put TensorRT's plugin nodes in whichever domain they like.
  return (node.domain.empty() || node.type.ends_with("_TRT")) && table().contains(node.type);
}

bool is_registered(const NetworkNode& node) { return find(node) != nullptr; }

Values add_custom(Graph& graph, const NetworkNode& node, Values inputs) {
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  ops::Custom op{find(node), {.attributes = node.attributes}};
  op.node.attributes.erase(kInBranch);
  for (const Value* input : inputs) {
    if (input == nullptr) fail<ModelError>("a registered operator may leave out only its last inputs");
    op.node.inputs.push_back({input->type, input->shape});
    op.node.constants.push_back(input->constant);
  }
  return graph.add_node(op, std::move(inputs));
}

}  // namespace operators
}  // namespace lobula
