#include "import/instantiate.h"

#include <set>
#include <unordered_map>

#include "graph/ops/views.h"
#include "import/context.h"
#include "import/operators/custom.h"
#include "import/operators/table.h"
#include "import/operators/varying/expander.h"

namespace lobula {
namespace {

using operators::Operand;
using Names = std::set<std::string_view>;

/// Leaves out the nodes that no output needs, and adds to `used` every name that the rest read.
std::vector<const NetworkNode*> needed_nodes(const Network& network, Names& used) {
  for (const NetworkPort& output : network.outputs) used.insert(output.name);
  std::vector<const NetworkNode*> nodes;
  for (auto next = network.nodes.rbegin(); next != network.nodes.rend(); ++next) {
    const NetworkNode& node = *next;
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return used.contains(name); })) continue;
    nodes.push_back(&node);
    for (const std::string& input : node.inputs)
      if (!input.empty()) used.insert(input);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

bool is_known(const NetworkNode& node) { return operators::is_built_in(node) || operators::is_registered(node); }

void refuse_unknown_operators(const std::vector<const NetworkNode*>& nodes) {
  std::map<std::string, std::vector<std::string_view>> unknown;
  for (const NetworkNode* node : nodes)
    if (!is_known(*node) && !node->attributes.contains(kInBranch))
      unknown[node->domain.empty() ? node->type : node->domain + "." + node->type].push_back(node->name);
  if (unknown.empty()) return;

  std::string list;
  for (const auto& [type, names] : unknown) {
    const std::string more = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    list += fmt::format("{}{} (node '{}'{})", list.empty() ? "" : ", ", type, names[0], more);
  }
  fail<ModelError>(
      "unsupported operator{}: {}; export the model without {} (docs/onnx.md lists those that run), or run it from a "
      "C++ program that calls register_operator (docs/cpp-api.md)",
      unknown.size() > 1 ? "s" : "", list, unknown.size() > 1 ? "them" : "it");
}

class Instantiation {
 public:
  explicit Instantiation(const Network& network) : network_(network) {}

  Graph run(const std::vector<Shape>& input_shapes, Sizes sizes) && {
    const std::vector<const NetworkNode*> nodes = needed_nodes(network_, used_);
    refuse_unknown_operators(nodes);
    if (input_shapes.size() != network_.inputs.size())
      fail<ModelError>("the model has {} inputs, but {} were given", network_.inputs.size(), input_shapes.size());
    for (std::size_t i = 0; i < input_shapes.size(); ++i) add_input(network_.inputs[i], input_shapes[i]);
    for (const NetworkNode* node : nodes) try_node(*node);
    for (const NetworkPort& output : network_.outputs)
      graph_.add_output(output.name, find(output.name).zero_filled(graph_));
    if (sizes == Sizes::Report) add_sizes_output();
    graph_.prune();
    return std::move(graph_);
  }

 private:
  void add_input(const NetworkPort& port, const Shape& shape) {
    define(port.name, {graph_.add_input(port.name, {operators::graph_type(port.type), shape})});
  }

  /// What goes wrong in a branch counts only once its result is needed.
  void try_node(const NetworkNode& node) {
    try {
      in_context(fmt::format("node '{}' ({})", node.name, node.type), [&] { add_node(node); });
    } catch (const ModelError& error) {
      if (!node.attributes.contains(kInBranch)) throw;
      const auto failed =
          std::ranges::find_if(node.inputs, [&](const std::string& name) { return failures_.contains(name); });
      const std::string cause = failed != node.inputs.end() && node.type != "If" ? failures_.at(*failed) : error.what();
      for (const std::string& output : node.outputs)
        if (!output.empty()) failures_[output] = cause;
    }
  }

  void add_node(const NetworkNode& node) {
    if (!is_known(node)) fail<ModelError>("the operator is not supported; export the model without it");
    const operators::Operands outputs = node.type == "If" ? take_branch(node) : expand_node(node);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!used_.contains(node.outputs[i])) continue;
      if (i >= outputs.size())
        fail<ModelError>("its output '{}' is not supported; export the model without using it", node.outputs[i]);
      define(node.outputs[i], outputs[i]);
    }
  }

  operators::Operands expand_node(const NetworkNode& node) {
    operators::Operands inputs;
    Values values;
    for (const std::string& name : node.inputs)
      values.push_back(inputs.emplace_back(name.empty() ? Operand{} : find(name)).value);
    graph_.name_new_nodes(node.name);
    if (!operators::is_built_in(node)) return add_custom_node(node, inputs, values);
    const operators::Call call(graph_, node, network_.opset, values);
    operators::Operands outputs = expander_.expand(call, std::move(inputs));
    call.refuse_unread_attributes();
    return outputs;
  }

  operators::Operands add_custom_node(const NetworkNode& node, const operators::Operands& inputs,
                                      const Values& values) {
    if (std::ranges::any_of(inputs, [](const Operand& input) { return !input.counts.empty(); }))
      fail<ModelError>("the size of an input depends on the data, which a registered operator cannot take; pad it");
    operators::Operands outputs;
    for (Value* value : operators::add_custom(graph_, node, values)) outputs.push_back({value});
    return outputs;
  }

  operators::Operands take_branch(const NetworkNode& node) {
    const std::size_t count = node.outputs.size();
    if (node.inputs.size() != 1 + 2 * count)
      fail<ModelError>("its branches do not fit its outputs; export the model again");
    const std::optional<Tensor>& condition = find(node.inputs[0]).value->constant;
    if (!condition || condition->size() != 1) return expand_node(node);
    const Tensor holds = condition->cast(DataType::Bool);
    operators::Operands outputs;
    for (const std::string& name : std::span(node.inputs).subspan(holds.values<bool>()[0] ? 1 : 1 + count, count))
      outputs.push_back(find(name));
    return outputs;
  }

  void add_sizes_output() {
    Value* always_all = graph_.add_constant(Tensor::from<std::int64_t>({1}, {-1}));
    Values sizes;
    for (const NetworkPort& output : network_.outputs) {
      const Operand& operand = find(output.name);
      for (int axis = 0; axis < operand.value->rank(); ++axis)
        sizes.push_back(operand.counts.contains(axis) ? reshape(graph_, operand.counts.at(axis).live(), {1})
                                                      : always_all);
    }
    graph_.add_output("sizes", sizes.empty() ? always_all : concat(graph_, sizes, 0));
  }

  /// An empty value is a constant, so that no kernel has to deal with one.
  void define(const std::string& name, Operand operand) {
    Value*& value = operand.value;
    operators::require_rank(value->rank());
    if (element_count(value->shape) == 0) value = graph_.add_constant(Tensor(value->type, value->shape));
    values_[name] = std::move(operand);
  }

  const Operand& find(const std::string& name) {
    if (failures_.contains(name)) throw ModelError(failures_.at(name));
    if (values_.contains(name)) return values_.at(name);
    if (!network_.weights.contains(name))
      fail<ModelError>(
          "'{}' is not an input, a weight or the output of a node; check the name, or export the model again", name);
    const Tensor& weight = network_.weights.at(name);
    define(name, {graph_.add_constant(weight.cast(operators::graph_type(weight.type())))});
    return values_.at(name);
  }

  const Network& network_;
  Names used_;
  Graph graph_;
  operators::Expander expander_;
  std::unordered_map<std::string, Operand> values_;
  std::unordered_map<std::string, std::string> failures_;  ///< Why a value of a branch could not be made.
};

}  // namespace

Graph instantiate(const Network& network, const std::vector<Shape>& input_shapes, Sizes sizes) {
  return in_context(network.source, [&] { return Instantiation(network).run(input_shapes, sizes); });
}

bool has_varying_sizes(const Network& network) { return operators::any_size_may_vary(network); }

std::vector<Tensor> cut_to_sizes(std::vector<Tensor> outputs) {
  const Tensor list = outputs.back();
  outputs.pop_back();
  const auto sizes = list.values<std::int64_t>();
  if (std::ranges::max(sizes) < 0) return outputs;
  std::size_t axes = 0;
  for (const Tensor& output : outputs) axes += output.shape().size();
  if (sizes.size() != axes)
    fail<InputError>(
        "the size of an output depends on the data, so the model runs only at the batch that it was exported for; run "
        "the inputs one batch at a time");

  auto size = sizes.begin();
  for (Tensor& output : outputs)
    for (int axis = 0; axis < std::ssize(output.shape()); ++axis, ++size)
      if (*size >= 0) output = Op(ops::Slice{axis, 0, *size}).evaluate({&output, 1})[0];
  return outputs;
}

std::vector<std::string_view> supported_operators() {
  std::vector<std::string_view> names;
  for (const auto& [name, expansion] : operators::table()) names.push_back(name);
  return names;
}

}  // namespace lobula
