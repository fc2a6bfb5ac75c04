#pragma once

#include <functional>
#include <initializer_list>

#include "graph/graph.h"

namespace lobula {

struct Replacement {
  Value* old = nullptr;
  Value* replacement = nullptr;
};

/// Empty where a rule does not apply.
using Patch = std::vector<Replacement>;

/// Looks at one node. A rule adds nodes to the graph only if it then returns a patch that uses them.
using Rule = std::function<Patch(Graph&, const Node&)>;

/// Applies the rules' patches, checking types and shapes, until no rule has another.
void rewrite(Graph& graph, std::initializer_list<Rule> rules);

/// The attributes of the operator that makes `value`, or null if it is not a T.
template <Operator T>
const T* made_by(const Value* value) {
  return value->producer != nullptr ? value->producer->op.as<T>() : nullptr;
}

/// The same, if the value also has just one use, so that its producer can be merged into its user.
template <Operator T>
const T* made_only_for_user_by(const Value* value) {
  return value->use_count() == 1 ? made_by<T>(value) : nullptr;
}

/// An input of the node that makes `value`.
inline Value* source_of(const Value* value, std::size_t input = 0) { return value->producer->inputs[input]; }

/// Replaces a node's only output.
inline Patch becomes(const Node& node, Value* replacement) { return {{node.outputs[0], replacement}}; }

}  // namespace lobula
