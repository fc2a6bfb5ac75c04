#include "graph/ops/views.h"

#include <numeric>

#include "graph/build.h"
#include "graph/ops/matmul.h"
#include "passes/rules/rules.h"

namespace lobula::rules {

Patch merge_views(Graph& graph, const Node& node) {
  Value* x = node.inputs[0];
  if (const auto* outer = node.op.as<ops::Reshape>()) {
    if (x->shape == outer->shape) return becomes(node, x);
    if (made_by<ops::Reshape>(x) != nullptr) return becomes(node, reshape(graph, source_of(x), outer->shape));
  }
  if (const auto* outer = node.op.as<ops::Transpose>(), *inner = made_by<ops::Transpose>(x); outer && inner) {
    std::vector<int> order = outer->order;
    for (int& axis : order) axis = inner->order[axis];
    return becomes(node, transpose(graph, source_of(x), order));
  }
  if (const auto* outer = node.op.as<ops::Slice>(), *inner = made_by<ops::Slice>(x); outer && inner) {
    if (outer->axis != inner->axis || outer->count < 2) return {};
    return becomes(node, slice(graph, source_of(x), outer->axis, inner->start + outer->start * inner->step,
                               outer->count, outer->step * inner->step));
  }
  return {};
}

Patch stack_vector_products(Graph& graph, const Node& node) {
  if (!node.op.is<ops::MatMul>()) return {};
  const int rank = node.outputs[0]->rank();
  for (int side = 0; side < 2; ++side) {
    const int own_axis = rank - 2 + side;  // The left operand's rows, or the right one's columns.
    for (int axis = 0; axis < rank - 2 && node.inputs[side]->shape[own_axis] == 1; ++axis) {
      if (node.inputs[side]->shape[axis] <= 1 || node.inputs[1 - side]->shape[axis] != 1) continue;
      std::vector<int> order(rank);
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order[own_axis]);
      Values operands = node.inputs;
      operands[side] = transpose(graph, operands[side], order);
      return becomes(node, transpose(graph, graph.add(node.op, operands), order));
    }
  }
  return {};
}

Patch rejoin_slices(Graph& graph, const Node& node) {
  const auto* join = node.op.as<ops::Concat>();
  if (join == nullptr) return {};
  const auto run_along_axis = [&](const Value* part) {
    const auto* cut = made_by<ops::Slice>(part);
    return cut != nullptr && cut->axis == join->axis && cut->step == 1 ? cut : nullptr;
  };
  Values parts = node.inputs;
  for (auto part = parts.begin(); part + 1 != parts.end(); ++part) {
    const ops::Slice* first = run_along_axis(part[0]);
    const ops::Slice* second = run_along_axis(part[1]);
    if (first == nullptr || second == nullptr || source_of(part[0]) != source_of(part[1])) continue;
    if (first->start + first->count != second->start) continue;
    *part = slice(graph, source_of(*part), join->axis, first->start, first->count + second->count);
    parts.erase(part + 1);
    return becomes(node, concat(graph, parts, join->axis));
  }
  return {};
}

}  // namespace lobula::rules
