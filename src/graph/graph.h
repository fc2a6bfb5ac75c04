// The graph that passes rewrite and back ends run: a few primitive operators, with every shape known.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"

namespace lobula {

struct Node;

/// A graph input, a constant, or one output of a node.
struct Value : ValueType {
  Node* producer = nullptr;
  std::optional<Tensor> constant;
  std::list<Node*> users;  ///< Once for each use.
  int output_uses = 0;     ///< How many of the graph's outputs this is.

  int rank() const { return static_cast<int>(shape.size()); }
  std::size_t use_count() const { return users.size() + output_uses; }
};

using Values = std::vector<Value*>;

struct Node {
  Op op;
  std::string name;  ///< Of the model's node that this one came from.
  Values inputs;
  Values outputs;
  std::vector<std::list<Node*>::iterator> uses;  ///< Its place among each input's users, which may be thousands.
  std::size_t number = 0;                        ///< In the order of their making.
};

struct Port {
  std::string name;
  Value* value = nullptr;
};

class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor): a member's move may allocate.
  Graph& operator=(Graph&&) = default;
  /// Nodes and values point at each other, so a copy is made by clone(). Constants are shared.
  Graph clone() const;

  Value* add_input(std::string name, ValueType type);
  Value* add_constant(Tensor tensor);
  /// Checks the inputs by the shape rule. If all of them are constants, so are the results, and no node is added.
  Values add_node(const Op& op, Values inputs);
  /// The same for an operator with one output.
  Value* add(const Op& op, Values inputs) { return add_node(op, std::move(inputs)).at(0); }
  void add_output(std::string name, Value* value);
  /// Forgets the outputs, so that a head can put its own in their place.
  std::vector<Port> take_outputs();

  /// The name that new nodes get.
  void name_new_nodes(std::string name) { new_node_name_ = std::move(name); }

  /// Makes every user of `old` use `replacement`, which must not itself depend on `old`, and drops what is then unused.
  void replace(Value* old, Value* replacement);
  /// Computes an input inside the graph: its users get `replacement`, and it is an input no longer.
  void replace_input(Value* input, Value* replacement);
  /// Drops the nodes that no output needs, so that use counts are exact.
  void prune();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// The nodes that the outputs need, each after those that it reads.
  std::vector<Node*> nodes() const;

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::string new_node_name_;
};

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace lobula
