// Shorthand for adding primitives to a graph. Each returns its input where it would change nothing.
#pragma once

#include "graph/graph.h"
#include "graph/ops/function.h"

namespace lobula {

Value* scalar(Graph& graph, float value);
Value* reshape(Graph& graph, Value* x, Shape shape);
Value* transpose(Graph& graph, Value* x, std::vector<int> order);
Value* swap_last_axes(Graph& graph, Value* x);
Value* slice(Graph& graph, Value* x, int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);
Value* expand(Graph& graph, Value* x, Shape shape);
Value* concat(Graph& graph, Values parts, int axis);
Value* cast(Graph& graph, Value* x, DataType type);
/// A Map of one function. Comparisons give Bool, Where the type of its choices, and the rest that of the first operand.
Value* apply(Graph& graph, ops::Function function, Values operands, float alpha = 0, float beta = 0);

}  // namespace lobula
