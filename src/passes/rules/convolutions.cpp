#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/matmul.h"
#include "graph/ops/views.h"
#include "passes/rules/rules.h"

namespace lobula::rules {
namespace {

using ops::Function;

bool has_constant_weights(const Node& conv) { return conv.inputs[1]->constant && conv.inputs[2]->constant; }

/// The convolution that makes `value`, if the one user of that value can be merged into it.
const ops::Conv* open_conv(const Value* value) {
  const auto* conv = made_only_for_user_by<ops::Conv>(value);
  if (conv == nullptr || conv->weight_scales >= 0 || conv->writes_int8()) return nullptr;
  return conv->split.empty() && has_constant_weights(*value->producer) ? conv : nullptr;
}

/// Whether the value is a constant that varies along the filters at most, when broadcast to a convolution's output.
bool is_per_filter(const Value* value) {
  const std::int64_t count = element_count(value->shape);
  return value->constant && (count == 1 || (value->rank() >= 3 && value->shape[value->rank() - 3] == count));
}

Value* per_filter(Graph& graph, Value* value, std::int64_t filters) {
  return expand(graph, reshape(graph, value, {element_count(value->shape)}), {filters});
}

bool is_activation(Function function) {
  using enum Function;
  constexpr std::array kActivations{Relu,     LeakyRelu,   Elu,       Clip, Sigmoid, Tanh,
                                    Softplus, HardSigmoid, HardSwish, Silu, Mish,    Gelu};
  return std::ranges::count(kActivations, function) != 0;
}

/// Whether the node is a convolution that may be given several outputs.
bool is_splittable(const Node* node) {
  const auto* conv = node->op.as<ops::Conv>();
  return conv != nullptr && conv->groups == 1 && conv->split.empty() && node->inputs.size() == 3 &&
         has_constant_weights(*node);
}

}  // namespace

Patch matmul_to_conv(Graph& graph, const Node& node) {
  if (!node.op.is<ops::MatMul>() || !node.inputs[1]->constant || node.inputs[1]->type != DataType::Float32) return {};
  Value* x = node.inputs[0];
  Value* matrix = node.inputs[1];
  const std::int64_t channels = x->shape.back();
  const std::int64_t filters = matrix->shape.back();
  if (element_count(x->shape) * filters == 0 || element_count(matrix->shape) != channels * filters) return {};
  Value* rows = reshape(graph, x, {element_count(x->shape) / channels, channels, 1, 1});
  Value* weights = reshape(graph, swap_last_axes(graph, matrix), {filters, channels, 1, 1});
  Value* bias = graph.add_constant(Tensor(DataType::Float32, {filters}));
  return becomes(node, reshape(graph, graph.add(ops::Conv{}, {rows, weights, bias}), node.outputs[0]->shape));
}

Patch map_before_reshape(Graph& graph, const Node& node) {
  const ops::Term* term = sole_function(&node);
  const Shape& shape = node.outputs[0]->shape;
  if (term == nullptr || shape.empty()) return {};
  const auto is_row = [&](const Value* value) {
    const std::int64_t count = element_count(value->shape);
    return value->constant && (count == 1 || value->shape.back() == count);
  };
  // Anything else would not be fused, and moving it would only hide it from its other neighbours.
  const bool fusable = is_activation(term->function) || term->function == Function::Add ||
                       (term->function == Function::Mul && std::ranges::any_of(node.inputs, is_row));
  if (!fusable || !std::ranges::all_of(node.inputs, [&](Value* x) { return x->shape == shape || is_row(x); }))
    return {};

  for (const Value* input : node.inputs) {
    if (made_only_for_user_by<ops::Reshape>(input) == nullptr || open_conv(source_of(input)) == nullptr) continue;
    const Shape& rows = source_of(input)->shape;
    if (rows[1] != shape.back() || rows[2] * rows[3] != 1) continue;
    Values operands = node.inputs;
    for (Value*& operand : operands) {
      if (operand == input) {
        operand = source_of(input);
      } else {
        operand = reshape(graph, operand, is_row(operand) ? Shape{element_count(operand->shape), 1, 1} : rows);
      }
    }
    return becomes(node, reshape(graph, graph.add(node.op, operands), shape));
  }
  return {};
}

Patch fold_into_weights(Graph& graph, const Node& node) {
  const ops::Term* term = sole_function(&node);
  if (term == nullptr) return {};
  const bool scales = term->function == Function::Mul || term->function == Function::Div;
  const bool commutes = term->function == Function::Mul || term->function == Function::Add;
  if (!scales && !commutes && term->function != Function::Sub) return {};
  for (int side = 0; side < (commutes ? 2 : 1); ++side) {
    const Value* sums = node.inputs[side];
    const ops::Conv* conv = open_conv(sums);
    if (conv == nullptr || !conv->epilogue.empty() || sums->shape != node.outputs[0]->shape) continue;
    if (!is_per_filter(node.inputs[1 - side])) continue;
    const std::int64_t filters = sums->shape[1];
    Value* numbers = per_filter(graph, node.inputs[1 - side], filters);
    Values inputs = sums->producer->inputs;
    if (scales) inputs[1] = apply(graph, term->function, {inputs[1], reshape(graph, numbers, {filters, 1, 1, 1})});
    inputs[2] = apply(graph, term->function, {inputs[2], numbers});
    graph.name_new_nodes(sums->producer->name);
    return becomes(node, graph.add(*conv, inputs));
  }
  return {};
}

Patch fuse_epilogue(Graph& graph, const Node& node) {
  const ops::Term* term = sole_function(&node);
  if (term == nullptr) return {};
  for (int side = 0; side < (term->function == Function::Add ? 2 : 1); ++side) {
    const Value* sums = node.inputs[side];
    if (open_conv(sums) == nullptr || sums->shape != node.outputs[0]->shape) continue;
    ops::Conv conv = *open_conv(sums);
    Values inputs = sums->producer->inputs;
    ops::EpilogueStep step{term->function, term->alpha, term->beta};
    if (!is_activation(step.function)) {
      if (std::ranges::count(conv.epilogue, step.function, &ops::EpilogueStep::function) != 0) continue;
      step.operand = static_cast<int>(inputs.size());
      Value* other = node.inputs.size() == 2 ? node.inputs[1 - side] : nullptr;
      if (step.function == Function::Add && !other->constant && other->shape == sums->shape) {
        inputs.push_back(other);
      } else if (step.function == Function::PRelu && is_per_filter(other)) {
        inputs.push_back(per_filter(graph, other, sums->shape[1]));
      } else {
        continue;
      }
    }
    conv.epilogue.push_back(step);
    graph.name_new_nodes(sums->producer->name);
    return becomes(node, graph.add(conv, inputs));
  }
  return {};
}

Patch merge_sibling_convs(Graph& graph, const Node& node, const Fusions& fusions) {
  if (fusions.split_unit == 0 || !is_splittable(&node)) return {};
  ops::Conv merged = *node.op.as<ops::Conv>();
  if (merged.window != ops::Window{}) return {};
  Values weights;
  Values biases;
  Patch patch;
  for (const Node* sibling : node.inputs[0]->users) {
    if (!is_splittable(sibling) || sibling->outputs[0]->shape[1] % fusions.split_unit != 0) continue;
    const auto* conv = sibling->op.as<ops::Conv>();
    if (conv->window != merged.window || conv->epilogue != merged.epilogue) continue;
    weights.push_back(sibling->inputs[1]);
    biases.push_back(sibling->inputs[2]);
    merged.split.push_back(sibling->outputs[0]->shape[1]);
    patch.push_back({sibling->outputs[0]});
  }
  if (patch.size() < 2) return {};
  const Values outputs = graph.add_node(merged, {node.inputs[0], concat(graph, weights, 0), concat(graph, biases, 0)});
  for (std::size_t i = 0; i < patch.size(); ++i) patch[i].replacement = outputs[i];
  return patch;
}

Patch split_conv(Graph& graph, const Node& node, const Fusions& fusions) {
  const Value* whole = node.outputs[0];
  if (fusions.split_unit == 0 || !is_splittable(&node) || whole->output_uses != 0) return {};
  std::map<std::int64_t, Value*> parts;
  for (const Node* user : whole->users) {
    const auto* cut = user->op.as<ops::Slice>();
    if (cut == nullptr || cut->axis != 1 || cut->step != 1 || cut->count == 0) return {};
    if (cut->start % fusions.split_unit != 0 || !parts.emplace(cut->start, user->outputs[0]).second) return {};
  }
  ops::Conv conv = *node.op.as<ops::Conv>();
  Patch patch;
  std::int64_t covered = 0;
  for (const auto& [start, part] : parts) {
    if (start != covered) return {};
    covered += part->shape[1];
    conv.split.push_back(part->shape[1]);
    patch.push_back({part});
  }
  if (covered != whole->shape[1] || patch.size() < 2) return {};
  const Values outputs = graph.add_node(conv, node.inputs);
  for (std::size_t i = 0; i < patch.size(); ++i) patch[i].replacement = outputs[i];
  return patch;
}

Patch keep_pixels_exact(Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  const auto* letterbox = made_only_for_user_by<ops::Letterbox>(node.inputs[0]);
  if (conv == nullptr || letterbox == nullptr || conv->groups != 1 || !has_constant_weights(node)) return {};
  ops::Letterbox exact = *letterbox;
  std::vector<float> factors;
  for (float& scale : exact.scale) {
    if (!std::isnormal(scale)) return {};
    const float power = std::exp2(std::round(std::log2(std::abs(scale))));
    factors.push_back(std::exchange(scale, power) / power);
  }
  if (exact.scale == letterbox->scale) return {};
  Values inputs = node.inputs;
  inputs[1] = apply(graph, Function::Mul, {inputs[1], graph.add_constant(Tensor::from({3, 1, 1}, factors))});
  graph.name_new_nodes(inputs[0]->producer->name);
  inputs[0] = graph.add(exact, inputs[0]->producer->inputs);
  graph.name_new_nodes(node.name);
  const Values outputs = graph.add_node(*conv, inputs);
  Patch patch;
  for (std::size_t i = 0; i < outputs.size(); ++i) patch.push_back({node.outputs[i], outputs[i]});
  return patch;
}

}  // namespace lobula::rules
