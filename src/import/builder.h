#pragma once

#include <unordered_map>

#include "graph/graph.h"
#include "graph/network.h"

namespace lobula {

/// Writes a network at opset 18 for a format whose layers each become a few ONNX nodes.
class NetworkBuilder {
 public:
  using Name = std::string;
  using Attributes = std::map<std::string, Attribute>;

  /// The nodes and constants that follow are named after this layer.
  void start_layer(std::string name) { layer_ = std::move(name); }

  /// `shape` is the one that shape_of() works from. The network itself leaves the batch open.
  void input(const Name& name, const Shape& shape);
  Name node(const std::string& type, std::vector<Name> inputs, Attributes attributes = {});
  Name constant(Tensor tensor);
  Name scalar(float value) { return constant(Tensor::from<float>({}, {value})); }
  Name integers(const Shape& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  /// x * factor + offset.
  Name affine(Name x, float factor, float offset = 0);
  /// Elements from `start` up to, but without, `end`.
  Name slice(const Name& x, std::int64_t axis, std::int64_t start, std::int64_t end);
  /// Repeats each pixel.
  Name enlarge(const Name& x, std::int64_t factor);
  /// Gives a layer's result the name by which users know it.
  Name publish(const Name& value, const Name& name);

  /// Expands the nodes written so far, so it throws ModelError for one that does not fit its inputs.
  Shape shape_of(const Name& name);

  Network network{.opset = 18};

 private:
  Name fresh_name();
  Value* find(const Name& name);

  std::string layer_;
  std::size_t names_ = 0;
  Name unpublished_;  ///< The last node's output, while it may be renamed.
  Graph trial_;
  std::size_t expanded_ = 0;  ///< How many of the nodes are in `trial_`.
  std::unordered_map<Name, Value*> values_;
};

}  // namespace lobula
