#include "engine/devices.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <string>
#include <string_view>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/cuda/target.h"
#include "backend/reference/backend.h"
#include "base/fail.h"
#include "base/files.h"

namespace lobula {
namespace {

/// The number after "@sm_" in a device's name: 0 with no "@", and nothing if anything else follows that.
std::optional<int> architecture_limit(std::string_view device) {
  const std::size_t at = device.find('@');
  return at == std::string_view::npos ? 0 : cuda::parse_architecture(device.substr(at + 1));
}

Device open_gpu(const ModelOptions& options, int index, int limit = 0) {
  const bool needs_compiler = !options.trust_kernels;
  if (limit == 0) return {cuda::open_backend(index, 0, needs_compiler), {.id = fmt::format("cuda:{}", index)}};
  return {cuda::open_backend(index, cuda::target_for(limit).architecture, needs_compiler),
          {.id = fmt::format("cuda:{}@sm_{}", index, limit)}};
}

Device open_cpu(int threads) { return {cpu::open_backend(threads), {.id = "cpu"}}; }

/// The cause with which a message begins, without the advice that follows it.
std::string cause_in(std::string_view message) {
  return std::string(message.substr(0, std::min({message.find(". "), message.find("; "), message.find('\n')})));
}

/// `explain` makes the reason for taking the CPU out of the GPU's error.
Device open_best(const ModelOptions& options, const std::function<std::string(const std::string&)>& explain) {
  try {
    Device gpu = open_gpu(options, 0);
    gpu.info.reason = "it is the first NVIDIA GPU";
    return gpu;
  } catch (const DeviceError& error) {
    Device cpu = open_cpu(options.threads);
    cpu.info.reason = "no GPU can be used: " + explain(error.what());
    return cpu;
  }
}

Device open_named(const ModelOptions& options) {
  if (const std::optional<int> index = gpu_index(options.device))
    return open_gpu(options, *index, architecture_limit(options.device).value_or(0));
  if (options.device == "cpu") return open_cpu(options.threads);
  if (options.device == "reference") return {reference::open_backend(), {.id = "reference"}};
  return open_best(options, [](const std::string& error) { return cause_in(error) + "; see `lobula doctor`"; });
}

Device completed(Device device, const ModelOptions& options) {
  DeviceInfo& info = device.info;
  info.name = device.backend->name();
  info.precision = options.precision;
  if (info.precision == Precision::Auto)
    info.precision = device.backend->default_precision() == DataType::Float16 ? Precision::Fp16 : Precision::Fp32;
  if (info.precision == Precision::Fp16 && !gpu_index(info.id))
    fail<DeviceError>("fp16 needs a GPU, but the device is {}; use --precision fp32{}", info.name,
                      info.reason.empty() ? " or --device cuda" : ", since " + info.reason);
  return device;
}

}  // namespace

std::optional<int> gpu_index(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (!architecture_limit(device)) return std::nullopt;
  device = device.substr(0, device.find('@'));
  if (device == "cuda") return 0;
  if (!device.starts_with(kPrefix)) return std::nullopt;
  int index = -1;
  const char* end = device.data() + device.size();
  if (std::from_chars(device.data() + kPrefix.size(), end, index).ptr != end || index < 0) return std::nullopt;
  return index;
}

Device open_device(const ModelOptions& options) { return completed(open_named(options), options); }

bool is_built_for(const Network& network, Precision precision) {
  const auto built = network.metadata.find(kPrecisionKey);
  return built != network.metadata.end() && built->second == to_string(precision);
}

Device with_built_precision(Device device, const Network& network, const ModelOptions& options) {
  // Auto already takes fp16 wherever that is fast.
  for (const Precision built : {Precision::Fp32, Precision::Int8})
    if (options.precision == Precision::Auto && is_built_for(network, built)) device.info.precision = built;
  return device;
}

std::string_view version() { return LOBULA_VERSION; }

Machine survey_machine() {
  const cuda::Survey survey = cuda::survey();
  const auto without_repeats = [&](const std::string& error) {
    const auto has_it = [&](const cuda::Survey::Gpu& gpu) { return gpu.note.find(error) != std::string::npos; };
    const bool told =
        error == survey.driver_problem || error == survey.nvrtc_problem || std::ranges::any_of(survey.gpus, has_it);
    return told ? cause_in(error) : error;
  };
  Machine machine{.cpu = cpu::open_backend()->name(),
                  .driver_version = survey.driver_version,
                  .driver_problem = survey.driver_problem,
                  .nvrtc_version = survey.nvrtc_version,
                  .nvrtc_path = survey.nvrtc_path,
                  .nvrtc_problem = survey.nvrtc_problem,
                  .cache = cache_directory(),
                  .automatic = completed(open_best({}, without_repeats), {}).info};
  for (const cuda::Survey::Gpu& gpu : survey.gpus)
    machine.gpus.push_back({gpu.name, gpu.architecture, gpu.memory_bytes, gpu.note});
  return machine;
}

}  // namespace lobula
