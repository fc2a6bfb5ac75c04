#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/network.h"

namespace lobula::transformers {

/// The name of a value in the network.
using Name = std::string;

/// Writes a network at opset 17, one PyTorch module at a time. A module is named by its path in the checkpoint, such
/// as "model.encoder.layers.0.fc1". A parameter that is missing or has the wrong shape throws ModelError.
class Layers {
 public:
  explicit Layers(std::map<std::string, Tensor> checkpoint);

  Name input(const Name& name, Shape shape);
  /// Makes `value`, which the latest node gave, an output called `name`.
  void output(const Name& value, const Name& name, Shape shape);
  /// Throws ModelError if the checkpoint has weights that no layer took.
  Network finish();

  /// One ONNX node. It is named after the latest module.
  Name node(const std::string& type, std::vector<Name> inputs, std::map<std::string, Attribute> attributes = {});
  Name constant(Tensor tensor);
  Name scalar(float value);
  Name integers(const Shape& values);
  /// -1 in `shape` accepts any size.
  Name parameter(const std::string& name, const Shape& shape);
  Name reshape(const Name& x, const Shape& shape);
  Name transpose(const Name& x, const Shape& order);

  /// Padded so that only the stride changes the size. It has a bias if the checkpoint has.
  Name conv(const std::string& module, const Name& x, std::int64_t kernel, std::int64_t stride = 1,
            std::int64_t dilation = 1);
  Name batch_norm(const std::string& module, const Name& x);
  Name layer_norm(const std::string& module, const Name& x, std::int64_t width);
  Name linear(const std::string& module, const Name& x, std::int64_t inputs, std::int64_t outputs);

 private:
  Tensor take(const std::string& name, const Shape& shape);

  std::map<std::string, Tensor> checkpoint_;  ///< What has not been taken yet.
  Network network_{.opset = 17};
  std::string module_;
};

}  // namespace lobula::transformers
