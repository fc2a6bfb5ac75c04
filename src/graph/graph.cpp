#include "graph/graph.h"

#include <algorithm>
#include <unordered_map>

#include "base/fail.h"
#include "base/limits.h"

namespace lobula {
namespace {

/// Unhooks a node whose outputs have no use, then the nodes that only it needed.
void drop_if_unused(Node* first) {
  std::vector<Node*> pending{first};
  while (!pending.empty()) {
    Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || std::ranges::any_of(node->outputs, &Value::use_count)) continue;
    for (std::size_t i = 0; Value * input : std::exchange(node->inputs, {})) {
      input->users.erase(node->uses[i++]);
      pending.push_back(input->producer);
    }
  }
}

}  // namespace

Graph Graph::clone() const {
  Graph copy;
  std::unordered_map<const Value*, Value*> copies;
  const auto copy_of = [&](const Value* value) {
    Value*& found = copies[value];
    if (found == nullptr) found = copy.add_constant(value->constant.value());
    return found;
  };
  for (const Port& input : inputs_) copies[input.value] = copy.add_input(input.name, *input.value);
  for (const Node* node : nodes()) {
    Values inputs(node->inputs.size());
    std::ranges::transform(node->inputs, inputs.begin(), copy_of);
    copy.name_new_nodes(node->name);
    const Values outputs = copy.add_node(node->op, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) copies[node->outputs[i]] = outputs[i];
  }
  for (const Port& output : outputs_) copy.add_output(output.name, copy_of(output.value));
  return copy;
}

Value* Graph::add_input(std::string name, ValueType type) {
  element_count(type.shape);
  Value* value = &values_.emplace_back(Value{std::move(type)});
  inputs_.push_back({std::move(name), value});
  return value;
}

Value* Graph::add_constant(Tensor tensor) {
  return &values_.emplace_back(Value{{tensor.type(), tensor.shape()}, nullptr, std::move(tensor)});
}

Values Graph::add_node(const Op& op, Values inputs) {
  std::vector<ValueType> input_types;
  std::vector<Tensor> constants;
  for (const Value* input : inputs) {
    input_types.push_back(*input);
    if (input->constant) constants.push_back(*input->constant);
  }
  const std::vector<ValueType> output_types = op.infer(input_types);
  for (const ValueType& type : output_types) {
    element_count(type.shape);
    if (std::ssize(type.shape) > limits::kTensorAxes)
      fail<ModelError>("a tensor of {} axes is over the limit of {}", type.shape.size(), limits::kTensorAxes);
  }

  Values outputs;
  if (constants.size() == inputs.size()) {
    std::int64_t allowed = limits::kComputedConstantElements;
    for (const Tensor& constant : constants) allowed += std::ssize(constant);
    if (element_count(output_types.at(0).shape) > allowed)
      fail<ModelError>("a computed constant of shape {} is over the limit of {} elements; use a smaller size or batch",
                       to_string(output_types[0].shape), limits::kComputedConstantElements);
    for (Tensor& result : op.evaluate(constants)) outputs.push_back(add_constant(std::move(result)));
    return outputs;
  }
  Node* node = &nodes_.emplace_back(Node{op, new_node_name_, std::move(inputs)});
  node->number = nodes_.size() - 1;
  for (Value* input : node->inputs) node->uses.push_back(input->users.insert(input->users.end(), node));
  for (const ValueType& type : output_types) node->outputs.push_back(&values_.emplace_back(Value{type, node}));
  return node->outputs;
}

void Graph::add_output(std::string name, Value* value) {
  ++value->output_uses;
  outputs_.push_back({std::move(name), value});
}

std::vector<Port> Graph::take_outputs() {
  for (const Port& output : outputs_) output.value->output_uses = 0;
  return std::exchange(outputs_, {});
}

void Graph::replace(Value* old, Value* replacement) {
  if (old == replacement) return;
  if (old->type != replacement->type || old->shape != replacement->shape)
    fail<ModelError>("a {} value of shape {} cannot stand for a {} value of shape {}", to_string(replacement->type),
                     to_string(replacement->shape), to_string(old->type), to_string(old->shape));
  for (Node* user : old->users) *std::ranges::find(user->inputs, old) = replacement;
  replacement->users.splice(replacement->users.end(), old->users);
  if (old->output_uses > 0)
    for (Port& output : outputs_)
      if (output.value == old) output.value = replacement;
  replacement->output_uses += std::exchange(old->output_uses, 0);
  drop_if_unused(old->producer);
}

void Graph::replace_input(Value* input, Value* replacement) {
  replace(input, replacement);
  std::erase_if(inputs_, [&](const Port& port) { return port.value == input; });
}

void Graph::prune() {
  for (Node& node : nodes_) drop_if_unused(&node);
  for (Value& value : values_)
    if (value.use_count() == 0) value.constant.reset();
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> order;
  std::vector<char> seen(nodes_.size());
  const auto is_new = [&](const Node* node) { return node != nullptr && std::exchange(seen[node->number], 1) == 0; };
  std::vector<std::pair<Node*, std::size_t>> path;  // Each node with the next input to visit.
  for (const Port& output : outputs_) {
    if (is_new(output.value->producer)) path.emplace_back(output.value->producer, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == node->inputs.size()) {
        order.push_back(node);
        path.pop_back();
      } else if (Node* producer = node->inputs[next++]->producer; is_new(producer)) {
        path.emplace_back(producer, 0);
      }
    }
  }
  return order;
}

std::string to_string(const Graph& graph) {
  std::unordered_map<const Value*, std::size_t> numbers;
  const auto list = [&](const Values& values) {
    std::string text;
    for (const Value* value : values) {
      if (!value->constant) numbers.emplace(value, numbers.size());
      text += value->constant ? " constant" : fmt::format(" %{}", numbers.at(value));
      text += fmt::format(":{}", to_string(value->shape));
    }
    return text;
  };
  std::string text;
  for (const Port& input : graph.inputs()) text += fmt::format("input {}{}\n", input.name, list({input.value}));
  for (const Node* node : graph.nodes()) {
    const std::string inputs = list(node->inputs);
    text += fmt::format("{}{} ->{}  ({})\n", node->op.name(), inputs, list(node->outputs), node->name);
  }
  for (const Port& output : graph.outputs()) text += fmt::format("output {}{}\n", output.name, list({output.value}));
  return text;
}

}  // namespace lobula
