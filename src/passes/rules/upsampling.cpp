#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/views.h"
#include "passes/rules/rules.h"

namespace lobula::rules {
namespace {

/// The pictures of which `value` repeats each pixel in a square, or null.
Value* coarse_source(const Value* value) {
  if (value->rank() != 4 || made_by<ops::Reshape>(value) == nullptr) return nullptr;
  const Value* repeated = source_of(value);
  if (made_by<ops::Expand>(repeated) == nullptr || made_by<ops::Reshape>(source_of(repeated)) == nullptr)
    return nullptr;
  Value* coarse = source_of(source_of(repeated));
  if (coarse->rank() != 4 || element_count(value->shape) == 0) return nullptr;
  const Shape& from = coarse->shape;
  const std::int64_t repeat = value->shape[2] / from[2];
  const bool matches = source_of(repeated)->shape == Shape{from[0], from[1], from[2], 1, from[3], 1} &&
                       repeated->shape == Shape{from[0], from[1], from[2], repeat, from[3], repeat} &&
                       value->shape == Shape{from[0], from[1], from[2] * repeat, from[3] * repeat};
  return matches ? coarse : nullptr;
}

Value* upsampled(Graph& graph, Value* coarse, std::int64_t repeat) {
  const Shape& from = coarse->shape;
  Value* single = reshape(graph, coarse, {from[0], from[1], from[2], 1, from[3], 1});
  Value* repeated = expand(graph, single, {from[0], from[1], from[2], repeat, from[3], repeat});
  return reshape(graph, repeated, {from[0], from[1], from[2] * repeat, from[3] * repeat});
}

}  // namespace

Patch convolve_before_upsampling(Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->window != ops::Window{} || conv->groups != 1 || !conv->split.empty()) return {};
  const auto* join = made_only_for_user_by<ops::Concat>(node.inputs[0]);
  if (join == nullptr || join->axis != 1 || conv->residual() >= 0 || !node.inputs[1]->constant) return {};
  Values parts = node.inputs[0]->producer->inputs;
  const auto part = coarse_source(parts.front()) != nullptr ? parts.begin() : parts.end() - 1;
  Value* coarse = coarse_source(*part);
  constexpr std::int64_t kFewestChannels = 16;  // Of either half, for it to be worth a tensor core's while.
  const std::int64_t moved = (*part)->shape[1];
  const std::int64_t kept = node.inputs[0]->shape[1] - moved;
  if (coarse == nullptr || std::min(moved, kept) < kFewestChannels) return {};
  const bool leads = part == parts.begin();
  parts.erase(part);

  ops::Conv early{.keeps_fp32 = conv->keeps_fp32};
  Values inputs{coarse, slice(graph, node.inputs[1], 1, leads ? 0 : kept, moved),
                graph.add_constant(Tensor(DataType::Float32, node.inputs[2]->shape))};
  if (conv->weight_scales >= 0) {
    early.weight_scales = static_cast<int>(inputs.size());
    inputs.push_back(node.inputs[conv->weight_scales]);
  }
  Value* partial_sums = graph.add(early, inputs);

  ops::Conv late = *conv;
  inputs = node.inputs;
  inputs[0] = concat(graph, parts, 1);
  inputs[1] = slice(graph, node.inputs[1], 1, leads ? moved : 0, kept);
  late.epilogue.insert(late.epilogue.begin(),
                       {.function = ops::Function::Add, .operand = static_cast<int>(inputs.size())});
  inputs.push_back(upsampled(graph, partial_sums, node.inputs[0]->shape[2] / coarse->shape[2]));
  return becomes(node, graph.add(late, inputs));
}

Patch read_residual_coarsely(Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->residual() < 0) return {};
  Value* coarse = coarse_source(node.inputs[conv->residual()]);
  if (coarse == nullptr) return {};
  ops::Conv direct = *conv;
  direct.residual_repeat = node.outputs[0]->shape[2] / coarse->shape[2];
  Values inputs = node.inputs;
  inputs[conv->residual()] = coarse;
  return becomes(node, graph.add(direct, inputs));
}

}  // namespace lobula::rules
