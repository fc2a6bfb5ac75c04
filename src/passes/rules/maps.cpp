#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/strides.h"
#include "graph/build.h"
#include "graph/ops/views.h"
#include "passes/rules/rules.h"

namespace lobula::rules {
namespace {

using ops::Function;

constexpr std::size_t kMostTerms = 64;         // Bounds a generated kernel, and the CPU's scratch rows.
constexpr std::size_t kMostInputs = 12;        // Bounds a kernel's parameters.
constexpr std::size_t kMostRepeatedTerms = 8;  // Up to here, computing a Map again beats storing it.

/// Assembles one Map from several, sharing equal inputs and equal terms.
class MapBuilder {
 public:
  int term(const ops::Term& term) { return index_in(map_.terms, term); }
  int input(Value* value) { return term({Function::Input, value->type, {index_in(inputs_, value)}}); }

  /// Adds the terms of a Map node. `operand` gives the term that stands for each of the node's inputs.
  int include(const Node& node, const std::function<int(Value*)>& operand) {
    std::vector<int> renumbered;
    for (ops::Term next : node.op.as<ops::Map>()->terms) {
      if (next.function == Function::Input) {
        renumbered.push_back(operand(node.inputs[next.operands[0]]));
        continue;
      }
      for (int i = 0; i < arity(next.function); ++i) next.operands.at(i) = renumbered[next.operands.at(i)];
      renumbered.push_back(term(next));
    }
    return renumbered.back();
  }

  /// The patch that puts the new Map in the node's place, if it is within bounds and has the same shape.
  Patch replace(Graph& graph, const Node& node, int result) {
    Shape shape;
    for (const Value* value : inputs_) shape = broadcast(shape, value->shape);
    const bool fits = map_.terms.size() <= kMostTerms && inputs_.size() <= kMostInputs;
    if (!fits || inputs_.empty() || result + 1 != std::ssize(map_.terms) || shape != node.outputs[0]->shape) return {};
    return becomes(node, graph.add(map_, inputs_));
  }

 private:
  template <class T>
  static int index_in(std::vector<T>& list, const T& item) {
    const auto index = std::ranges::find(list, item) - list.begin();
    if (index == std::ssize(list)) list.push_back(item);
    return static_cast<int>(index);
  }

  ops::Map map_;
  Values inputs_;
};

bool is_real_scalar(const Value* value) {
  return value->constant && value->type == DataType::Float32 && value->constant->size() == 1;
}

/// x, if `value` is function(x).
Value* argument_of(Function function, const Value* value) {
  const ops::Term* term = value != nullptr ? sole_function(value->producer) : nullptr;
  return term != nullptr && term->function == function ? source_of(value) : nullptr;
}

bool close(float value, float expected) { return std::abs(value - expected) <= 1e-6F * std::abs(expected); }

/// x, if `value` is function(x, number) or, where the order does not matter, function(number, x).
Value* argument_of(Function function, const Value* value, float number) {
  if (argument_of(function, value) == nullptr) return nullptr;
  for (int side = function == Function::Div ? 1 : 0; side < 2; ++side) {
    const Value* other = source_of(value, side);
    if (is_real_scalar(other) && close(other->constant->values<float>()[0], number)) return source_of(value, 1 - side);
  }
  return nullptr;
}

/// Whether `value` is 1 + erf(x / sqrt(2)).
bool is_gelu_gate(const Value* value, const Value* x) {
  const Value* scaled = argument_of(Function::Erf, argument_of(Function::Add, value, 1));
  constexpr float kRoot2 = std::numbers::sqrt2_v<float>;
  return x != nullptr &&
         (argument_of(Function::Div, scaled, kRoot2) == x || argument_of(Function::Mul, scaled, 1 / kRoot2) == x);
}

/// The activation that x * gate is, or Mul if it is none.
Function gated_activation(const Value* x, const Value* gate) {
  if (argument_of(Function::Sigmoid, gate) == x) return Function::Silu;
  if (argument_of(Function::Softplus, argument_of(Function::Tanh, gate)) == x) return Function::Mish;
  if (argument_of(Function::HardSigmoid, gate) == x) {
    const ops::Term* term = sole_function(gate->producer);
    if (close(term->alpha, 1.F / 6) && close(term->beta, 0.5F)) return Function::HardSwish;
  }
  return Function::Mul;
}

bool all_users_are(const Value* value, bool (*is_kind)(const Node*)) {
  return value->output_uses == 0 && std::ranges::all_of(value->users, is_kind);
}

/// The part of a Map's input that a slice of its output reads. `rank` is the output's.
Value* slice_operand(Graph& graph, Value* operand, int rank, const ops::Slice& cut) {
  const int axis = cut.axis - (rank - operand->rank());
  if (axis < 0 || operand->shape[axis] == 1) return operand;
  return slice(graph, operand, axis, cut.start, cut.count, cut.step);
}

}  // namespace

const ops::Term* sole_function(const Node* node) {
  const auto* map = node != nullptr ? node->op.as<ops::Map>() : nullptr;
  if (map == nullptr || map->terms.size() != node->inputs.size() + 1) return nullptr;
  const ops::Term& last = map->terms.back();
  if (arity(last.function) != std::ssize(node->inputs)) return nullptr;
  for (int i = 0; i < std::ssize(node->inputs); ++i)
    if (last.operands.at(i) != i || map->terms[i] != ops::Term{Function::Input, node->inputs[i]->type, {i}})
      return nullptr;
  return &last;
}

Patch recognise_activation(Graph& graph, const Node& node) {
  const Value* result = node.outputs[0];
  if (argument_of(Function::Mul, result) == nullptr) return {};
  const Value* doubled = argument_of(Function::Mul, result, 0.5F);
  const auto activation = [&](Function function, Value* x) {
    return x->shape == result->shape ? becomes(node, apply(graph, function, {x})) : Patch{};
  };
  for (int side = 0; side < 2; ++side) {
    Value* x = node.inputs[side];
    const Value* gate = node.inputs[1 - side];
    if (const Function function = gated_activation(x, gate); function != Function::Mul) return activation(function, x);
    // Gelu's factor of a half comes either first or last.
    if (Value* whole = argument_of(Function::Mul, x, 0.5F); is_gelu_gate(gate, whole))
      return activation(Function::Gelu, whole);
    if (argument_of(Function::Mul, doubled) != nullptr &&
        is_gelu_gate(source_of(doubled, 1 - side), source_of(doubled, side)))
      return activation(Function::Gelu, source_of(doubled, side));
  }
  return {};
}

Patch inline_scalars(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Map>() || std::ranges::none_of(node.inputs, is_real_scalar)) return {};
  MapBuilder builder;
  const int result = builder.include(node, [&](Value* input) {
    if (!is_real_scalar(input)) return builder.input(input);
    return builder.term({Function::Constant, DataType::Float32, {}, input->constant->values<float>()[0]});
  });
  return builder.replace(graph, node, result);
}

Patch merge_maps(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Map>()) return {};
  for (const Value* inner : node.inputs) {
    const auto* map = made_by<ops::Map>(inner);
    // Merging a broadcast Map would compute it once for each element that it is spread over.
    if (map == nullptr || element_count(inner->shape) != element_count(node.outputs[0]->shape)) continue;
    if (!all_users_are(inner, [](const Node* user) { return user->op.is<ops::Map>(); })) continue;
    const bool shared = std::ranges::count(inner->users, &node) != std::ssize(inner->users);
    if (shared && map->terms.size() > kMostRepeatedTerms) continue;

    MapBuilder builder;
    const auto plain = [&](Value* input) { return builder.input(input); };
    const int result = builder.include(
        node, [&](Value* input) { return input == inner ? builder.include(*inner->producer, plain) : plain(input); });
    if (Patch patch = builder.replace(graph, node, result); !patch.empty()) return patch;
  }
  return {};
}

Patch slice_before_map(Graph& graph, const Node& node) {
  const auto* cut = node.op.as<ops::Slice>();
  const Value* whole = node.inputs[0];
  if (cut == nullptr || made_by<ops::Map>(whole) == nullptr || whole->shape[cut->axis] == 1) return {};
  if (!all_users_are(whole, [](const Node* user) { return user->op.is<ops::Slice>(); })) return {};
  Values operands = whole->producer->inputs;
  for (Value*& operand : operands) operand = slice_operand(graph, operand, whole->rank(), *cut);
  return becomes(node, graph.add(whole->producer->op, operands));
}

Patch map_before_concat(Graph& graph, const Node& node) {
  if (!node.op.is<ops::Map>()) return {};
  for (const Value* joined : node.inputs) {
    const auto* join = made_only_for_user_by<ops::Concat>(joined);
    if (join == nullptr || joined->shape != node.outputs[0]->shape || joined->shape[join->axis] == 1) continue;
    Values parts = joined->producer->inputs;
    if (!std::ranges::all_of(parts, made_only_for_user_by<ops::Map>)) continue;
    ops::Slice cut{join->axis};
    for (Value*& part : parts) {
      cut.count = part->shape[cut.axis];
      Values operands = node.inputs;
      for (Value*& operand : operands)
        operand = operand == joined ? part : slice_operand(graph, operand, joined->rank(), cut);
      part = graph.add(node.op, operands);
      cut.start += cut.count;
    }
    return becomes(node, concat(graph, parts, cut.axis));
  }
  return {};
}

}  // namespace lobula::rules
