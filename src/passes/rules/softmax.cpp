#include <algorithm>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "passes/rules/rules.h"
#include "passes/view_algebra.h"

namespace lobula::rules {
namespace {

using ops::Function;

/// Steps back over products with a constant number, gathering them in `scale`.
Value* without_scale(Value* value, float& scale) {
  const ops::Term* term = sole_function(value->producer);
  if (term == nullptr || (term->function != Function::Mul && term->function != Function::Div)) return value;
  for (int side = term->function == Function::Div ? 1 : 0; side < 2; ++side) {
    const Value* factor = source_of(value, side);
    Value* rest = source_of(value, 1 - side);
    if (!factor->constant || factor->constant->size() != 1 || rest->shape != value->shape) continue;
    const float number = factor->constant->values<float>()[0];
    scale = term->function == Function::Mul ? scale * number : scale / number;
    return without_scale(rest, scale);
  }
  return value;
}

/// Steps back over re-indexing as well, if it leaves the matrices as they were.
const Value* without_scale_or_views(Value* value, float& scale) {
  float gathered = scale;
  std::vector<const Value*> chain{without_scale(value, gathered)};
  while (chain.back()->use_count() == 1 && chain.back()->producer != nullptr &&
         chain.back()->producer->op.is<ops::Reshape, ops::Transpose>())
    chain.push_back(without_scale(source_of(chain.back()), gathered));
  const Shape& shape = chain.back()->shape;
  std::optional<View> view = View{.shape = shape, .strides = dense_strides(shape)};
  for (auto link = chain.rbegin() + 1; link != chain.rend() && view; ++link) {
    const auto* transposition = made_by<ops::Transpose>(*link);
    view = transposition != nullptr ? transposed(*view, transposition->order) : reshaped(*view, (*link)->shape);
  }
  const std::optional<View> flat = view ? reshaped(*view, {element_count(shape)}) : std::nullopt;
  const bool unmoved = flat && flat->strides[0] == 1 && shape.size() >= 2 && value->rank() >= 2 &&
                       std::equal(shape.end() - 2, shape.end(), value->shape.end() - 2);
  if (!unmoved) return without_scale(value, scale);
  scale = gathered;
  return chain.back();
}

bool swaps_last_axes(const ops::Transpose* transposition) {
  if (transposition == nullptr || transposition->order.size() < 2) return false;
  std::vector<int> order = transposition->order;
  std::swap(order[order.size() - 2], order.back());
  return std::ranges::is_sorted(order);
}

Shape leading_axes(const Value* matrices) { return {matrices->shape.begin(), matrices->shape.end() - 2}; }

/// As [n, heads, rows, columns].
Value* with_four_axes(Graph& graph, Value* matrices) {
  const Shape& shape = matrices->shape;
  const std::int64_t heads = shape.size() > 2 ? shape[shape.size() - 3] : 1;
  return reshape(graph, matrices,
                 {element_count(leading_axes(matrices)) / heads, heads, shape[shape.size() - 2], shape.back()});
}

/// The weights of a node that sums its first input along `axis`, and that input.
struct WeightedSum {
  Value* terms = nullptr;
  int axis = 0;
  const Tensor* weights = nullptr;
};

WeightedSum as_weighted_sum(const Node& node) {
  if (const auto* conv = node.op.as<ops::Conv>()) {
    const auto& weights = node.inputs[1]->constant;
    const auto& bias = node.inputs[2]->constant;
    const bool plain = conv->window == ops::Window{} && conv->epilogue.empty() && weights && bias;
    if (plain && bias->size() == 1 && bias->values<float>()[0] == 0) return {node.inputs[0], 1, &*weights};
  }
  const auto* reduce = node.op.as<ops::Reduce>();
  const Value* product = node.inputs[0];
  if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::Sum || product->use_count() != 1) return {};
  const ops::Term* term = sole_function(product->producer);
  for (int side = 0; term != nullptr && term->function == Function::Mul && side < 2; ++side) {
    const Value* weights = source_of(product, side);
    Value* terms = source_of(product, 1 - side);
    const int axis = reduce->axis - (product->rank() - weights->rank());
    if (weights->constant && axis >= 0 && terms->shape == product->shape &&
        weights->shape[axis] == element_count(weights->shape) && weights->shape[axis] == terms->shape[reduce->axis])
      return {terms, reduce->axis, &*weights->constant};
  }
  return {};
}

}  // namespace

Patch recognise_attention(Graph& graph, const Node& node, const Fusions& fusions) {
  if (!node.op.is<ops::MatMul>() || fusions.attention == nullptr) return {};
  // Convolutional models keep channels first, and so compute the transposed product: values^T . weights^T.
  const bool transposed = swaps_last_axes(made_only_for_user_by<ops::Transpose>(node.inputs[1])) &&
                          made_by<ops::Softmax>(source_of(node.inputs[1])) != nullptr;
  const Value* weights = transposed ? source_of(node.inputs[1]) : node.inputs[0];
  Value* values = node.inputs[transposed ? 0 : 1];
  const auto* softmax = made_only_for_user_by<ops::Softmax>(weights);
  if (softmax == nullptr || softmax->axis != weights->rank() - 1) return {};

  ops::Attention attention;
  const Value* scores = without_scale_or_views(source_of(weights), attention.scale);
  if (made_only_for_user_by<ops::MatMul>(scores) == nullptr) return {};
  Value* queries = without_scale(source_of(scores, 0), attention.scale);
  Value* keys = without_scale(source_of(scores, 1), attention.scale);
  const Value* result = node.outputs[0];
  const Shape leading = leading_axes(result);
  if (leading_axes(queries) != leading_axes(keys) || leading_axes(weights) != leading ||
      leading_axes(values) != leading)
    return {};
  if (element_count(scores->shape) == 0 || element_count(result->shape) == 0) return {};
  if (!fusions.attention(queries->shape.back(), values->shape[values->rank() - (transposed ? 2 : 1)])) return {};

  for (Value** matrices : {&queries, &keys}) {
    Shape shape = leading;
    shape.insert(shape.end(), (*matrices)->shape.end() - 2, (*matrices)->shape.end());
    *matrices = reshape(graph, *matrices, shape);
  }
  if (transposed) values = swap_last_axes(graph, values);
  Value* mixed =
      graph.add(attention, {with_four_axes(graph, queries), with_four_axes(graph, swap_last_axes(graph, keys)),
                            with_four_axes(graph, values)});
  return becomes(node, reshape(graph, transposed ? swap_last_axes(graph, mixed) : mixed, result->shape));
}

Patch recognise_softmax_mean(Graph& graph, const Node& node) {
  const auto [terms, axis, weights] = as_weighted_sum(node);
  if (terms == nullptr) return {};
  const auto* transposition = made_only_for_user_by<ops::Transpose>(terms);
  const Value* distribution = transposition != nullptr ? source_of(terms) : terms;
  const auto* softmax = made_only_for_user_by<ops::Softmax>(distribution);
  if (softmax == nullptr || softmax->axis != (transposition != nullptr ? transposition->order[axis] : axis)) return {};
  const std::span bins = weights->values<float>();
  Value* mean = graph.add(ops::SoftmaxMean{softmax->axis, {bins.begin(), bins.end()}}, {source_of(distribution)});
  return becomes(node, transposition != nullptr ? transpose(graph, mean, transposition->order) : mean);
}

}  // namespace lobula::rules
