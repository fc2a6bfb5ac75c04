#include "import/instantiate.h"

#include <ranges>
#include <set>
#include <unordered_map>

#include "import/context.h"
#include "import/operators/table.h"

namespace lobula {
namespace {

using Names = std::set<std::string_view>;

/// Leaves out the nodes that no output needs, and adds to `used` every name that the rest read.
std::vector<const NetworkNode*> needed_nodes(const Network& network, Names& used) {
  for (const NetworkPort& output : network.outputs) used.insert(output.name);
  std::vector<const NetworkNode*> nodes;
  for (const NetworkNode& node : network.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return used.contains(name); })) continue;
    nodes.push_back(&node);
    for (const std::string& input : node.inputs)
      if (!input.empty()) used.insert(input);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

bool is_known(const NetworkNode& node) {
  // Exporters put TensorRT's plugin nodes in whichever domain they like.
  return (node.domain.empty() || node.type.ends_with("_TRT")) && operators::table().contains(node.type);
}

void refuse_unknown_operators(const std::vector<const NetworkNode*>& nodes) {
  std::map<std::string, std::vector<std::string_view>> unknown;
  for (const NetworkNode* node : nodes)
    if (!is_known(*node))
      unknown[node->domain.empty() ? node->type : node->domain + "." + node->type].push_back(node->name);
  if (unknown.empty()) return;

  std::string list;
  for (const auto& [type, names] : unknown) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    list += fmt::format("{}{} (node '{}'{})", list.empty() ? "" : ", ", type, names[0], more);
  }
  fail<ModelError>("unsupported operator{}: {}; export the model without {} (docs/onnx.md lists those that run)",
                   unknown.size() > 1 ? "s" : "", list, unknown.size() > 1 ? "them" : "it");
}

class Instantiation {
 public:
  explicit Instantiation(const Network& network) : network_(network) {}

  Graph run(const std::vector<Shape>& input_shapes) && {
    const std::vector<const NetworkNode*> nodes = needed_nodes(network_, used_);
    refuse_unknown_operators(nodes);
    if (input_shapes.size() != network_.inputs.size())
      fail<ModelError>("the model has {} inputs, but {} were given", network_.inputs.size(), input_shapes.size());
    for (std::size_t i = 0; i < input_shapes.size(); ++i) add_input(network_.inputs[i], input_shapes[i]);
    for (const NetworkNode* node : nodes)
      in_context(fmt::format("node '{}' ({})", node->name, node->type), [&] { add_node(*node); });
    for (const NetworkPort& output : network_.outputs) graph_.add_output(output.name, find(output.name));
    graph_.prune();
    return std::move(graph_);
  }

 private:
  void add_input(const NetworkPort& port, const Shape& shape) {
    define(port.name, graph_.add_input(port.name, {operators::graph_type(port.type), shape}));
  }

  void add_node(const NetworkNode& node) {
    Values inputs;
    for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : find(name));
    graph_.name_new_nodes(node.name);
    const operators::Call call(graph_, node, network_.opset, inputs);
    const Values outputs = operators::table().at(node.type)(call);
    call.refuse_unread_attributes();
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!used_.contains(node.outputs[i])) continue;
      if (i >= outputs.size())
        fail<ModelError>("its output '{}' is not supported; export the model without using it", node.outputs[i]);
      define(node.outputs[i], outputs[i]);
    }
  }

  /// An empty value is a constant, so that no kernel has to deal with one.
  void define(const std::string& name, Value* value) {
    operators::require_rank(value->rank());
    values_[name] = element_count(value->shape) > 0 ? value : graph_.add_constant(Tensor(value->type, value->shape));
  }

  Value* find(const std::string& name) {
    if (values_.contains(name)) return values_.at(name);
    if (!network_.weights.contains(name))
      fail<ModelError>(
          "'{}' is not an input, a weight or the output of a node; check the name, or export the model again", name);
    const Tensor& weight = network_.weights.at(name);
    define(name, graph_.add_constant(weight.cast(operators::graph_type(weight.type()))));
    return values_.at(name);
  }

  const Network& network_;
  Names used_;
  Graph graph_;
  std::unordered_map<std::string, Value*> values_;
};

}  // namespace

Graph instantiate(const Network& network, const std::vector<Shape>& input_shapes) {
  return in_context(network.source, [&] { return Instantiation(network).run(input_shapes); });
}

std::vector<std::string_view> supported_operators() {
  const auto names = std::views::keys(operators::table());
  return {names.begin(), names.end()};
}

}  // namespace lobula
