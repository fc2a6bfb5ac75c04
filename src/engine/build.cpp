#include "lobula/build.h"

#include <algorithm>
#include <array>

#include "backend/cuda/stored.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "engine/engine.h"
#include "graph/device_cache.h"
#include "graph/layer_precisions.h"
#include "import/context.h"
#include "import/engine_file/engine_file.h"
#include "vision/description/keys.h"
#include "vision/description/yaml.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

/// Before the long work, so that a mistake costs neither time nor a model.
void check_output(const std::string& source, const fs::path& output) {
  constexpr std::array kSources{".onnx",       ".cfg",         ".weights", ".prototxt",
                                ".caffemodel", ".safetensors", ".yaml",    ".pt"};
  std::error_code absent;
  const bool present = exists(output, absent);
  if (!output.has_filename() || (present && !is_regular_file(output, absent)))
    fail<FileError>("{}: is not a file; name the engine file itself, such as model.lobula", output.string());
  if (present && !is_engine_file(output) &&
      (equivalent(output, source, absent) || std::ranges::count(kSources, output.extension()) > 0))
    fail<FileError>("{}: is a model's source, and would be lost; give the engine file another name", output.string());
  const AtomicFile trial(output);
}

/// The builder takes its precision from the file's metadata, as every reader will. So fp16 may be asked for where no
/// GPU is, and the stored kernels are those that a reader looks for.
ModelOptions as_a_reader(ModelOptions options) {
  if (options.precision == Precision::Fp16) options.precision = Precision::Auto;
  options.trust_kernels = false;
  return options;
}

cuda::Target target_named(const std::string& name) {
  const std::optional<int> architecture = cuda::parse_architecture(name);
  if (!architecture) fail<InputError>("'{}' is not a GPU architecture; name one such as sm_53, sm_87 or sm_90", name);
  return cuda::target_for(*architecture);
}

/// Kernels that are not trusted are dropped, or they would come out under the builder's name.
DeviceCache inherited_cache(const Network& network, const ModelOptions& options) {
  if (!network.device_cache) return {};
  return options.trust_kernels ? *network.device_cache : DeviceCache{.tuning = network.device_cache->tuning};
}

void compile_on_device(const Engine& engine, const PlanKey& key, DeviceCache& cache) {
  CompileOptions options = engine.compile_options();
  options.stored = &cache;
  if (options.tune) {
    DeviceCache trials;  // Its kernels are those from before the tuning.
    options.record = &trials;
    engine.compile(engine.graph_for(key), options);
    for (auto& [gpu, entries] : trials.tuning) cache.tuning[gpu].merge(entries);
    options.tune = false;
  }
  options.record = &cache;
  engine.compile(engine.graph_for(key), options);
}

void compile_for_target(const Engine& engine, const PlanKey& key, const cuda::Target& target, DeviceCache& cache) {
  CompileOptions options = engine.compile_options();
  options.precision = is_built_for(engine.network(), Precision::Fp32) ? DataType::Float32 : target.fastest_precision();
  Graph graph = engine.graph_for(key);
  in_context(engine.network().source, [&] { cuda::record_ahead(std::move(graph), target, options, cache); });
}

BuildReport report_on(const DeviceCache& cache) {
  BuildReport report;
  for (const auto& [gpu, entries] : cache.tuning) report.tuning.push_back({gpu, entries.size()});
  for (const auto& [architecture, entries] : cache.kernels) {
    report.kernels.push_back({fmt::format("sm_{}", architecture), entries.size()});
    for (const auto& [key, code] : entries) report.kernels.back().bytes += code.size();
  }
  return report;
}

}  // namespace

void validate(const BuildOptions& options) {
  if (options.batches.empty()) fail<InputError>("there is no batch size to build for; give at least one");
  for (const int batch : options.batches)
    if (batch < 1 || batch > limits::kBatch)
      fail<InputError>("the batch must be from 1 to {}, not {}", limits::kBatch, batch);
  for (const std::string& target : options.targets) target_named(target);
}

BuildReport build(const std::string& source, const fs::path& output, const ModelOptions& model,
                  const BuildOptions& options) {
  validate(model);
  validate(options);
  check_output(source, output);
  const ModelOptions reader = as_a_reader(model);
  Device device = open_device(reader);
  Network network = load_network(source, model);
  if (model.precision != Precision::Auto) network.metadata[kPrecisionKey] = to_string(model.precision);

  const Engine engine(network, std::move(device), reader);
  network.metadata = engine.description().metadata;  // With the options folded in.
  network.metadata.erase(kLabelsFileKey);
  network.layers = engine.network().layers;
  if (engine.device().precision == Precision::Int8 && network.layers->int8.empty())
    network.metadata.erase(kPrecisionKey);
  const std::vector<PlanKey> keys = engine.plan_keys(options.batches);
  if (keys.empty() && (model.tune || !options.targets.empty()))
    fail<InputError>("{}: the shapes of its inputs are open, so there is nothing to compile or tune; give --size WxH",
                     network.source);
  DeviceCache cache = inherited_cache(network, model);
  for (const PlanKey& key : keys) {
    compile_on_device(engine, key, cache);
    for (const std::string& target : options.targets) compile_for_target(engine, key, target_named(target), cache);
  }

  BuildReport report = report_on(cache);
  report.device = engine.device();
  report.precisions = engine.precisions();
  network.device_cache = std::make_shared<const DeviceCache>(std::move(cache));
  report.bytes = write_engine_file(output, network);
  return report;
}

}  // namespace lobula
