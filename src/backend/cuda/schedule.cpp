#include "backend/cuda/schedule.h"

#include <random>

#include "backend/cuda/tactics/tactics.h"
#include "base/fail.h"
#include "passes/lower.h"
#include "passes/precision/layers.h"

namespace lobula::cuda {

Schedule schedule(Graph graph, [[maybe_unused]] const Target& target, const CompileOptions& options) {
  if (options.precision != DataType::Float32 && options.precision != DataType::Float16)
    fail<InputError>("a GPU computes in fp32 or fp16, not {}", to_string(options.precision));
  constexpr std::int64_t kHalvesIn16Bytes = 8;
  const LayerPrecisions* layers = options.layers.get();
  optimise(graph, fusions_for(layers, {.attention = attention_fits, .split_unit = kHalvesIn16Bytes}));
  if (options.precision == DataType::Float16) {
    const std::vector<std::string> kept = keep_overflows_in_fp32(graph, layers);
    if (!kept.empty() && options.notice) options.notice(overflow_notice(kept));
  }
  quantise(graph, layers);

  Schedule result{lower(graph, {options.precision, 16})};
  result.dependencies = options.parallel_branches ? by_data_flow(result.program) : in_sequence(result.program);
  plan_memory(result.program, result.dependencies, {options.reuse_buffers, options.poison_memory ? 4096U : 0U});
  return result;
}

std::vector<Kernel> choose_kernels(const Program& program, const Target& target, unsigned tactic_seed) {
  std::mt19937 random(tactic_seed);
  std::vector<Kernel> kernels;
  for (const Step& step : program.steps) {
    const std::vector<Tactic> tactics = tactics_for({step, program, target});
    kernels.push_back(tactics[tactic_seed == 0 ? 0 : random() % tactics.size()].make());
  }
  return kernels;
}

}  // namespace lobula::cuda
