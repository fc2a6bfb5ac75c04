#include <cmath>

#include "graph/build.h"
#include "graph/ops/reductions.h"
#include "passes/rules/rules.h"

namespace lobula::rules {
namespace {

using Kind = ops::Reduce::Kind;

/// Into how many equal parts to cut each row along `axis`: about the root of its length, or 1 where the rows are short,
/// are enough to fill a GPU as they are, or do not divide.
std::int64_t parts_for(const Value* x, int axis) {
  constexpr std::int64_t kLong = 1024;
  constexpr std::int64_t kPlenty = 4096;
  constexpr std::int64_t kFewestParts = 8;
  const std::int64_t length = x->shape[axis];
  if (x->type != DataType::Float32 || length < kLong || element_count(x->shape) / length >= kPlenty) return 1;
  for (auto parts = static_cast<std::int64_t>(std::sqrt(length)); parts >= kFewestParts; --parts)
    if (length % parts == 0) return parts;
  return 1;
}

}  // namespace

Patch reduce_in_two_stages(Graph& graph, const Node& node) {
  const auto* reduce = node.op.as<ops::Reduce>();
  if (reduce == nullptr || reduce->kind == Kind::ArgMax || reduce->kind == Kind::ArgMin) return {};
  Value* x = node.inputs[0];
  const std::int64_t parts = parts_for(x, reduce->axis);
  if (parts == 1) return {};
  Shape shape = x->shape;
  shape[reduce->axis] = parts;
  shape.insert(shape.begin() + reduce->axis, x->shape[reduce->axis] / parts);
  Value* partial = graph.add(ops::Reduce{reduce->kind, reduce->axis + 1}, {reshape(graph, x, shape)});
  return becomes(node, reshape(graph, graph.add(*reduce, {partial}), node.outputs[0]->shape));
}

Patch spell_out_long_normalisation(Graph& graph, const Node& node) {
  const auto* normalize = node.op.as<ops::Normalize>();
  if (normalize == nullptr || parts_for(node.inputs[0], normalize->axis) == 1) return {};
  using enum ops::Function;
  const ops::Reduce mean_of{Kind::Mean, normalize->axis};
  Value* mean = graph.add(mean_of, {node.inputs[0]});
  // Made anew for each use, so that it merges into its user and is never stored.
  const auto centred = [&] { return apply(graph, Sub, {node.inputs[0], mean}); };
  Value* variance = graph.add(mean_of, {apply(graph, Mul, {centred(), centred()})});
  Value* deviation = apply(graph, Sqrt, {apply(graph, Add, {variance, scalar(graph, normalize->epsilon)})});
  Value* scaled = apply(graph, Mul, {apply(graph, Div, {centred(), deviation}), node.inputs[1]});
  return becomes(node, apply(graph, Add, {scaled, node.inputs[2]}));
}

}  // namespace lobula::rules
