// A program's own operators and heads. They are registered for the whole process, before the models that need them
// load. Their functions are called from any thread, several at once, and what they throw reaches the model's caller.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lobula/bindings.h"
#include "lobula/description.h"
#include "lobula/error.h"
#include "lobula/results.h"

namespace lobula {

/// Real numbers are Float32 here, whatever the model declares and whatever precision it runs at.
struct TensorType {
  DataType type = DataType::Float32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// One use of an operator in a model, at one set of shapes.
struct CustomNode {
  using Attribute =
      std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>, Tensor>;

  std::vector<TensorType> inputs;
  std::vector<std::optional<Tensor>> constants;  ///< For each input, its elements if the model fixes them.
  std::map<std::string, Attribute> attributes;

  /// T is one of Attribute's. Throws ModelError if the attribute is of another kind, or is missing and has no default.
  template <class T>
  T attribute(const std::string& name, std::optional<T> otherwise = {}) const {
    const auto found = attributes.find(name);
    if (found == attributes.end() && otherwise) return *otherwise;
    if (found == attributes.end()) throw ModelError("its attribute '" + name + "' is missing");
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    throw ModelError("its attribute '" + name + "' is of another kind than the operator reads");
  }
};

/// CUDA C++ with no includes, which defines
///   __device__ void compute(unsigned thread, Input0 a, Input1 b, ..., Output0 y, ...)
/// The operands take row-major indices, however they lie in memory: a[i] reads, y.set(i, value) writes, and size(axis)
/// and count() are constants. Every element of every output must be set.
struct CudaFunction {
  std::string source;
  std::int64_t threads = 0;  ///< It is called once for each. By default, one for each element of the first output.
};

struct CustomOperator {
  std::string domain;  ///< These two are those of the ONNX node.
  std::string type;
  /// The shape rule. It throws ModelError for inputs or attributes that it cannot take.
  std::function<std::vector<TensorType>(const CustomNode& node)> outputs;
  /// On the CPU, and wherever all inputs are constants. The outputs arrive with their shapes, filled with zeros.
  std::function<void(const CustomNode& node, std::span<const Tensor> inputs, std::span<Tensor> outputs)> compute;
  /// Optional. Without it, a GPU refuses the model.
  std::function<CudaFunction(const CustomNode& node)> cuda;
};

/// Throws InputError if something is missing, or the operator exists already.
void register_operator(const CustomOperator& custom);

/// What a head finds in the shapes of a network's outputs.
struct HeadFit {
  std::int64_t classes = 0;
  std::int64_t candidates = 0;  ///< The most objects that it can give for one picture.
  std::int64_t keypoints = 0;   ///< Of each object.
};

/// A family of detectors: its pre-processing, and the meaning of its outputs. Shapes here are those for one picture.
struct CustomHead {
  std::string name;             ///< For ModelOptions::head: small letters, digits and hyphens.
  std::string task = "detect";  ///< Or "pose".
  std::string reads;            ///< The outputs that it expects, for messages, such as "one output of N x boxes x 6".
  Preprocessing preprocessing;
  Size size{640, 640};  ///< For a model that leaves it open.
  float conf = 0.25F;   ///< The default thresholds. An iou of 1 suppresses nothing.
  float iou = 0.7F;
  /// Nothing if the outputs do not fit.
  std::function<std::optional<HeadFit>(std::span<const TensorInfo> outputs)> fit;
  /// One picture's objects, in any order, each with its class_id, score, box and keypoints in pixels of the network's
  /// input. Those that score `conf` or less may be left out. Lobula thresholds, suppresses, places and names them.
  std::function<std::vector<Detection>(const NamedTensors& outputs, Size input, float conf)> decode;
};

/// Throws InputError if something is missing, or the name is taken.
void register_head(CustomHead custom);

}  // namespace lobula
