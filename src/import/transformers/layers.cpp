#include "import/transformers/layers.h"

#include "base/fail.h"
#include "base/strides.h"

namespace lobula::transformers {
namespace {

constexpr float kNormEpsilon = 1e-5F;  // PyTorch's default.

}  // namespace

Layers::Layers(std::map<std::string, Tensor> checkpoint) : checkpoint_(std::move(checkpoint)) {}

Name Layers::input(const Name& name, Shape shape) {
  network_.inputs.push_back({name, DataType::Float32, std::move(shape)});
  return name;
}

void Layers::output(const Name& value, const Name& name, Shape shape) {
  std::ranges::replace(network_.nodes.back().outputs, value, name);
  network_.outputs.push_back({name, DataType::Float32, std::move(shape)});
}

Network Layers::finish() {
  for (const auto& [name, tensor] : checkpoint_)
    if (!name.ends_with("num_batches_tracked"))
      fail<ModelError>("config.json has no place for the weight '{}'; use the config it was saved with", name);
  return std::move(network_);
}

Name Layers::node(const std::string& type, std::vector<Name> inputs, std::map<std::string, Attribute> attributes) {
  Name name = fmt::format("{}/{}_{}", module_, type, network_.nodes.size());
  network_.nodes.push_back({type, name, std::move(inputs), {name}, std::move(attributes)});
  return name;
}

Name Layers::constant(Tensor tensor) {
  Name name = fmt::format("constant_{}", network_.weights.size());
  network_.weights[name] = std::move(tensor);
  return name;
}

Name Layers::scalar(float value) { return constant(Tensor::from<float>({}, {value})); }

Name Layers::integers(const Shape& values) { return constant(Tensor::from({std::ssize(values)}, values)); }

Name Layers::parameter(const std::string& name, const Shape& shape) {
  network_.weights[name] = take(name, shape);
  return name;
}

Name Layers::reshape(const Name& x, const Shape& shape) { return node("Reshape", {x, integers(shape)}); }

Name Layers::transpose(const Name& x, const Shape& order) { return node("Transpose", {x}, {{"perm", order}}); }

Name Layers::conv(const std::string& module, const Name& x, std::int64_t kernel, std::int64_t stride,
                  std::int64_t dilation) {
  module_ = module;
  std::vector inputs{x, parameter(module + ".weight", {-1, -1, kernel, kernel})};
  if (checkpoint_.contains(module + ".bias")) inputs.push_back(parameter(module + ".bias", {-1}));
  return node(
      "Conv", inputs,
      {{"strides", Shape(2, stride)}, {"dilations", Shape(2, dilation)}, {"pads", Shape(4, kernel / 2 * dilation)}});
}

Name Layers::batch_norm(const std::string& module, const Name& x) {
  module_ = module;
  std::vector inputs{x};
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"})
    inputs.push_back(parameter(module + part, {-1}));
  return node("BatchNormalization", inputs, {{"epsilon", kNormEpsilon}});
}

Name Layers::layer_norm(const std::string& module, const Name& x, std::int64_t width) {
  module_ = module;
  return node("LayerNormalization", {x, parameter(module + ".weight", {width}), parameter(module + ".bias", {width})},
              {{"epsilon", kNormEpsilon}});
}

Name Layers::linear(const std::string& module, const Name& x, std::int64_t inputs, std::int64_t outputs) {
  module_ = module;
  const Name name = module + ".weight";
  const Tensor stored = take(name, {outputs, inputs});
  Tensor& weight = network_.weights[name] = Tensor(DataType::Float32, {inputs, outputs});
  copy_strided(weight.shape(), sizeof(float), stored.bytes().data(), {1, inputs}, weight.bytes().data(), {outputs, 1});
  return node("Add", {node("MatMul", {x, name}), parameter(module + ".bias", {outputs})});
}

Tensor Layers::take(const std::string& name, const Shape& shape) {
  const auto entry = checkpoint_.extract(name);
  if (!entry)
    fail<ModelError>("config.json calls for a weight '{}', which is missing; use the config it was saved with", name);
  const Tensor& tensor = entry.mapped();
  const auto fits = [](std::int64_t wanted, std::int64_t found) { return wanted == found || wanted == -1; };
  if (!std::ranges::equal(shape, tensor.shape(), fits))
    fail<ModelError>("the weight '{}' is {}, but config.json calls for {}; use the config it was saved with", name,
                     to_string(tensor.shape()), to_string(shape));
  return tensor.cast(DataType::Float32);
}

}  // namespace lobula::transformers
