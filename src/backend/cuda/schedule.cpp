#include "backend/cuda/schedule.h"

#include <random>

#include "backend/cuda/custom.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/fail.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "passes/chains.h"
#include "passes/lower.h"
#include "passes/precision/layers.h"

namespace lobula::cuda {
namespace {

constexpr std::size_t kCachedBytes = 24 << 20;  // An H100 keeps what it reads in both halves of its L2.

Step for_one_picture(Step step) {
  step.inputs[0].shape[0] = 1;
  for (View& output : step.outputs) output.shape[0] = 1;
  for (Step& link : step.links) link = for_one_picture(std::move(link));
  return step;
}

/// The tactics that add in the order that suits the step's first layer on one picture. Rounding to halves makes a
/// difference in one last bit grow to their whole noise, so a picture's results would otherwise vary with the batch.
std::vector<Tactic> steady_tactics(const Job& job) {
  const Step& step = job.step;
  if (step.op.is<ops::Conv, ops::Attention>() && (!step.links.empty() || step.inputs[0].shape[0] > 1)) {
    const Step alone = for_one_picture(step.links.empty() ? step : step.links[0]);
    const SumOrder order = tactics_for({alone, job.program, job.target})[0].order;
    std::vector<Tactic> tactics = tactics_for({step, job.program, job.target, order});
    if (!tactics.empty() || !step.links.empty()) return tactics;
  }
  return ways_to_run(job);
}

/// Tactic seeds take turns at forming every chain and none, and at reversing every layer and none.
void spare_memory_trips(Program& program, const Target& target, unsigned tactic_seed) {
  form_chains(program, [&](const Step& chain, const Step& first, const Step& second) {
    const std::vector<Tactic> together = steady_tactics({chain, program, target});
    if (together.empty()) return false;
    if (tactic_seed != 0) return tactic_seed % 2 == 1;
    if (second.op.is<ops::Pool>()) return true;
    // A depthwise layer rounds otherwise in a chain, so that choice must not vary with the batch.
    const bool alone = first.links.empty() && first.op.as<ops::Conv>()->groups > 1;
    const auto cost = [&](const Step& step) {
      return tactics_for({alone ? for_one_picture(step) : step, program, target})[0].cost;
    };
    return (alone ? cost(chain) : together[0].cost) < cost(first) + cost(second);
  });
  alternate_directions(program, tactic_seed % 4 >= 2 ? 0 : kCachedBytes);
}

}  // namespace

Schedule schedule(Graph graph, const Target& target, const CompileOptions& options) {
  if (options.precision != DataType::Float32 && options.precision != DataType::Float16)
    fail<InputError>("a GPU computes in fp32 or fp16, not {}", to_string(options.precision));
  constexpr std::int64_t kHalvesIn16Bytes = 8;
  const LayerPrecisions* layers = options.layers.get();
  spread_long_rows(graph);
  optimise(graph, fusions_for(layers, {.attention = attention_fits, .split_unit = kHalvesIn16Bytes}));
  if (options.precision == DataType::Float16) {
    const std::vector<std::string> kept = keep_overflows_in_fp32(graph, layers);
    if (!kept.empty() && options.notice) options.notice(overflow_notice(kept));
  }
  quantise(graph, layers);
  if (options.precision == DataType::Float16) keep_pixels_exact(graph);
  fold_upsampling(graph, /*repeats_residuals=*/true);

  Schedule result{lower(graph, {options.precision, 16})};
  spare_memory_trips(result.program, target, options.tactic_seed);
  result.dependencies = options.parallel_branches ? by_data_flow(result.program) : in_sequence(result.program);
  plan_memory(result.program, result.dependencies, {options.reuse_buffers, options.poison_memory ? 4096U : 0U});
  return result;
}

std::vector<Kernel> choose_kernels(const Program& program, const Target& target, unsigned tactic_seed) {
  std::mt19937 random(tactic_seed);
  std::vector<Kernel> kernels;
  for (const Step& step : program.steps) {
    const Job job{step, program, target};
    const std::vector<Tactic> tactics = tactic_seed == 0 ? steady_tactics(job) : ways_to_run(job);
    kernels.push_back(tactics[tactic_seed == 0 ? 0 : random() % tactics.size()].make());
  }
  return kernels;
}

}  // namespace lobula::cuda
