#include "graph/build.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "graph/ops/map.h"
#include "graph/ops/views.h"

namespace lobula {

using ops::Function;

Value* scalar(Graph& graph, float value) { return graph.add_constant(Tensor::from<float>({}, {value})); }

Value* reshape(Graph& graph, Value* x, Shape shape) {
  if (x->shape == shape) return x;
  if (x->constant && element_count(shape) == element_count(x->shape))
    return graph.add_constant(x->constant->reshaped(std::move(shape)));
  return graph.add(ops::Reshape{std::move(shape)}, {x});
}

Value* transpose(Graph& graph, Value* x, std::vector<int> order) {
  std::vector<int> unchanged(x->rank());
  std::iota(unchanged.begin(), unchanged.end(), 0);
  return order == unchanged ? x : graph.add(ops::Transpose{std::move(order)}, {x});
}

Value* swap_last_axes(Graph& graph, Value* x) {
  if (x->rank() < 2) fail<ModelError>("a matrix is needed, but the shape is {}", to_string(x->shape));
  std::vector<int> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 2], order.back());
  return transpose(graph, x, order);
}

Value* slice(Graph& graph, Value* x, int axis, std::int64_t start, std::int64_t count, std::int64_t step) {
  if (axis >= 0 && axis < x->rank() && start == 0 && step == 1 && count == x->shape[axis]) return x;
  return graph.add(ops::Slice{axis, start, count, step}, {x});
}

Value* expand(Graph& graph, Value* x, Shape shape) {
  return x->shape == shape ? x : graph.add(ops::Expand{std::move(shape)}, {x});
}

Value* concat(Graph& graph, Values parts, int axis) {
  return parts.size() == 1 ? parts[0] : graph.add(ops::Concat{axis}, std::move(parts));
}

Value* cast(Graph& graph, Value* x, DataType type) {
  if (x->type == type) return x;
  if (x->constant) return graph.add_constant(x->constant->cast(type));
  return graph.add(ops::Map{{{Function::Input, x->type}, {Function::Cast, type}}}, {x});
}

Value* apply(Graph& graph, Function function, Values operands, float alpha, float beta) {
  if (std::ssize(operands) != ops::arity(function))
    fail<ModelError>("{} takes {} inputs, not {}", to_string(function), ops::arity(function), operands.size());
  ops::Map map;
  ops::Term result{function, operands[function == Function::Where ? 1 : 0]->type, {}, alpha, beta};
  if (function == Function::Equal || function == Function::Less || function == Function::LessOrEqual)
    result.type = DataType::Bool;
  for (int i = 0; i < std::ssize(operands); ++i) {
    map.terms.push_back({Function::Input, operands[i]->type, {i}});
    result.operands.at(i) = i;
  }
  map.terms.push_back(result);
  return graph.add(map, std::move(operands));
}

}  // namespace lobula
