#include "lobula/model.h"

#include "engine/engine.h"
#include "vision/description/yaml.h"

namespace lobula {

Description describe(const std::string& source, const ModelOptions& options) {
  validate(options);
  return describe_network(load_network(source, options, Weights::Optional), options).description;
}

Model::Model(const std::string& source, const ModelOptions& options) {
  validate(options);
  Device device = open_device(options);  // First, so that a missing GPU is not found only after a long download.
  engine_ = std::make_shared<const Engine>(load_network(source, options), std::move(device), options);
}

const Description& Model::description() const { return engine_->description(); }

const DeviceInfo& Model::device() const { return engine_->device(); }

Result Model::run(const PictureView& picture, const RunOptions& options) const {
  return std::move(engine_->run({&picture, 1}, options).front());
}

std::vector<Result> Model::run(std::span<const PictureView> pictures, const RunOptions& options) const {
  return engine_->run(pictures, options);
}

std::future<std::vector<Result>> Model::run_async(std::span<const PictureView> pictures,
                                                  const RunOptions& options) const {
  return std::async(std::launch::async, [engine = engine_, memory = engine_->admit(pictures, options),
                                         views = std::vector(pictures.begin(), pictures.end()),
                                         options] { return engine->run(views, options, memory); });
}

void Model::prepare(int batch, std::optional<Size> picture) const { engine_->prepare(batch, picture); }

std::shared_ptr<void> Model::lock_memory(std::span<const std::byte> bytes) const {
  return engine_->backend().lock(bytes);
}

std::shared_ptr<void> Model::lock_memory(const PictureView& picture) const { return engine_->lock_memory(picture); }

NamedTensors Model::run_network(const NamedTensors& inputs) const { return engine_->run_network(inputs); }

NetworkResult Model::run_bindings(const Bindings& request, const NetworkOptions& options) const {
  return std::move(engine_->run_bindings({&request, 1}, options).front());
}

std::vector<NetworkResult> Model::run_bindings(std::span<const Bindings> requests,
                                               const NetworkOptions& options) const {
  return engine_->run_bindings(requests, options);
}

void Model::prepare_network(const NamedShapes& inputs, const NetworkOptions& options) const {
  engine_->prepare_network(inputs, options);
}

bool Model::is_compiled(const NamedShapes& inputs, const NetworkOptions& options) const {
  return engine_->is_compiled(inputs, options);
}

std::vector<TensorInfo> Model::outputs_for(const NamedShapes& inputs, const NetworkOptions& options) const {
  return engine_->outputs_for(inputs, options);
}

Benchmark Model::benchmark(const BenchmarkOptions& options) const { return engine_->benchmark(options); }

}  // namespace lobula
