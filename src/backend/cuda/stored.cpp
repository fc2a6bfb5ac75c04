#include "backend/cuda/stored.h"

#include <set>
#include <utility>

#include "backend/cuda/ahead.h"
#include "backend/cuda/custom.h"
#include "backend/cuda/runtime/cache.h"
#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/tactics/tactics.h"
#include "graph/device_cache.h"

namespace lobula::cuda {
namespace {

/// Empty if there is no such entry.
template <class Device>
std::string_view find(const std::map<Device, DeviceCache::Entries>& devices, const Device& device,
                      const std::string& key) {
  const auto entries = devices.find(device);
  if (entries == devices.end() || !entries->second.contains(key)) return {};
  return entries->second.at(key);
}

}  // namespace

std::string read_tuning(const std::string& gpu, const std::string& key, const CompileOptions& options) {
  std::string result(options.stored != nullptr ? find(options.stored->tuning, gpu, key) : "");
  if (result.empty()) result = read_cache("tuning/" + key).value_or("");
  if (options.record != nullptr && !result.empty()) options.record->tuning[gpu][key] = result;
  return result;
}

void write_tuning(const std::string& gpu, const std::string& key, const std::string& result,
                  const CompileOptions& options) {
  write_cache("tuning/" + key, result);
  if (options.record != nullptr) options.record->tuning[gpu][key] = result;
}

Target planning_target(Target target, const CompileOptions& options) {
  if (options.trust_kernels && !options.tune && options.stored != nullptr &&
      options.stored->multiprocessors.contains(target.architecture))
    target.multiprocessors = options.stored->multiprocessors.at(target.architecture);
  return target;
}

void use_trusted_kernels(const Program& program, const Target& target, const CompileOptions& options,
                         std::vector<Kernel>& kernels) {
  if (!options.trust_kernels || options.stored == nullptr || !options.stored->kernels.contains(target.architecture))
    return;
  const auto supply = [&](Kernel& kernel) {
    kernel.stored_code = find(options.stored->kernels, target.architecture, source_key(kernel.source));
    return !kernel.stored_code.empty();
  };
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (supply(kernels[i]) || options.tune) continue;
    for (const Tactic& tactic : ways_to_run({program.steps[i], program, target})) {
      Kernel other = tactic.make();
      if (!supply(other)) continue;
      kernels[i] = std::move(other);
      break;
    }
  }
}

void record_kernels(std::span<const Kernel> kernels, const Target& target, const CompileOptions& options) {
  if (options.record == nullptr) return;
  // Those that were chosen for a GPU of another size would no longer be looked for.
  if (std::exchange(options.record->multiprocessors[target.architecture], target.multiprocessors) !=
      target.multiprocessors)
    options.record->kernels.erase(target.architecture);
  std::set<std::string> distinct;
  for (const Kernel& kernel : kernels) distinct.insert(kernel.source);
  const std::vector<std::string> sources(distinct.begin(), distinct.end());
  std::vector<std::string> codes = compile_kernels(sources, target.architecture, options.progress);
  for (std::size_t i = 0; i < sources.size(); ++i)
    options.record->kernels[target.architecture][source_key(sources[i])] = std::move(codes[i]);
}

void record_ahead(Graph graph, Target target, const CompileOptions& options, DeviceCache& cache) {
  target.multiprocessors = cache.multiprocessors.try_emplace(target.architecture, target.multiprocessors).first->second;
  for (CompiledKernel& kernel : compile_ahead(std::move(graph), target, options))
    cache.kernels[target.architecture][source_key(kernel.source)] = std::move(kernel.binary);
}

}  // namespace lobula::cuda
