// A model as it was read, before any size is chosen. Whatever the file's format, nodes have the meaning that ONNX
// gives them at `opset`: that keeps this form stable, while the primitives of graph/ops stay free to change.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "lobula/tensor.h"

namespace lobula {

struct DeviceCache;
struct LayerPrecisions;

using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>, Tensor>;

struct NetworkNode {
  std::string type;
  std::string name;
  std::vector<std::string> inputs;  ///< "" for an optional input that is left out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string domain;
};

struct NetworkPort {
  std::string name;
  DataType type = DataType::Float32;
  Shape shape;  ///< -1 for a symbolic size.
};

/// An engine file stores every field but `source`: see import/engine_file.
struct Network {
  std::string source;  ///< The file or repository, for messages.
  std::int64_t opset = 0;
  std::vector<NetworkPort> inputs;
  std::vector<NetworkPort> outputs;
  std::map<std::string, Tensor> weights;
  std::vector<NetworkNode> nodes;  ///< Each after those that it reads.
  std::map<std::string, std::string> metadata;
  std::shared_ptr<const DeviceCache> device_cache;  ///< From an engine file; otherwise null.
  std::shared_ptr<const LayerPrecisions> layers;    ///< Likewise.
};

}  // namespace lobula
