#include "backend/cuda/tuner.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "backend/cuda/custom.h"
#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/stored.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/fail.h"
#include "base/hash.h"

namespace lobula::cuda {
namespace {

constexpr std::size_t kTimedTactics = 8;
constexpr std::size_t kFinalists = 3;
constexpr double kSampleMilliseconds = 1;  // Long enough to hide the timer's jitter.

/// A stored result is the tactic's name after one of these.
constexpr char kOverlaps = '+';
constexpr char kWaits = '-';

/// Times kernels among their real neighbours, whose cache contents and shared memory decide which is fastest.
class Tuner {
 public:
  Tuner(const Device& device, const Schedule& schedule, std::vector<Launch>& launches)
      : schedule_(schedule), launches_(launches), workspace_(device, schedule.program) {
    // Zeros would draw less power and so run faster than real data.
    std::minstd_rand random;
    for (const View& input : schedule.program.inputs) {
      if (input.type != DataType::Float32) continue;
      Tensor noise(input.type, input.shape);
      std::ranges::generate(noise.values<float>(), [&] { return std::generate_canonical<float, 24>(random); });
      workspace_.upload(workspace_.address(input), noise.bytes());
    }
  }

  /// Orders a step's candidates by their time between the steps before and after it, and keeps the best few.
  void shortlist(std::size_t step, std::vector<Launch>& candidates) {
    const std::size_t first = step == 0 ? 0 : step - 1;
    const std::span window = std::span(launches_).subspan(first, std::min(step + 2, launches_.size()) - first);
    std::multimap<double, Launch> by_time;
    for (const Launch& candidate : candidates) {
      launches_[step] = candidate;
      by_time.emplace(measure(workspace_.instantiate_chain(window, 8)), candidate);
    }
    candidates.clear();
    for (const auto& [time, candidate] : by_time)
      if (candidates.size() < kFinalists) candidates.push_back(candidate);
    launches_[step] = candidates[0];
  }

  /// Leaves in place whichever finalist makes the whole program fastest, with or without overlap.
  void decide(std::size_t step, const std::vector<Launch>& finalists) {
    if (!best_graph_) best_graph_ = whole_graph();
    for (std::size_t i = 1; i < finalists.size(); ++i) challenge(step, finalists[i]);
    Launch waiting = launches_[step];
    waiting.overlaps = false;
    challenge(step, waiting);
  }

 private:
  Owned whole_graph() const { return workspace_.instantiate(launches_, schedule_.dependencies); }
  int repeats_for(const Owned& graph) const {
    return static_cast<int>(std::ceil(kSampleMilliseconds / std::max(workspace_.time(graph), 0.01)));
  }

  double measure(const Owned& graph) const {
    const int repeats = repeats_for(graph);
    return std::min(workspace_.time(graph, repeats), workspace_.time(graph, repeats));
  }

  /// Clocks drift with heat, so the two take turns, and the challenger must win nearly every time.
  void challenge(std::size_t step, Launch challenger) {
    std::swap(launches_[step], challenger);
    Owned graph = whole_graph();
    const int repeats = repeats_for(graph);
    int losses = 0;
    for (int round = 0; round < 6 && losses < 2; ++round)
      losses += workspace_.time(graph, repeats) >= workspace_.time(best_graph_, repeats) ? 1 : 0;
    if (losses < 2) {
      best_graph_ = std::move(graph);
    } else {
      launches_[step] = std::move(challenger);
    }
  }

  const Schedule& schedule_;
  std::vector<Launch>& launches_;
  Workspace workspace_;
  Owned best_graph_;
};

void tune(Device& device, const Schedule& schedule, const std::vector<std::size_t>& steps,
          std::vector<Launch>& launches, const Progress& progress) {
  const Program& program = schedule.program;
  std::vector<std::vector<Kernel>> kernels(steps.size());
  std::vector<Kernel> all;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::vector<Tactic> tactics = ways_to_run({program.steps[steps[i]], program, device.facts().target});
    for (std::size_t j = 0; j < std::min(tactics.size(), kTimedTactics); ++j)
      all.push_back(kernels[i].emplace_back(tactics[j].make()));
  }
  // Compiled together, to fill the cores. Weights are packed for one step at a time, to spare the GPU's memory.
  const std::vector<Owned> functions = device.functions_for(all, progress);

  Tuner tuner(device, schedule, launches);
  std::vector<std::vector<Launch>> finalists(steps.size());
  for (std::size_t job = 0; job < 2 * steps.size(); ++job) {
    const std::size_t i = job % steps.size();
    if (job >= steps.size()) {
      tuner.decide(steps[i], finalists[i]);
    } else if (kernels[i].size() > 1) {
      finalists[i] = load(device, program, kernels[i], {});
      tuner.shortlist(steps[i], finalists[i]);
    }
    if (progress) progress("tuning", job + 1, 2 * steps.size());
  }
}

/// A step is known by its untuned kernel and by how many like it came before, so a network keeps its tuning when a
/// head is added.
std::vector<std::string> cache_entries(const GpuFacts& gpu, const std::vector<Kernel>& kernels) {
  std::map<std::string, int> seen;
  std::vector<std::string> entries;
  for (const Kernel& kernel : kernels) {
    const std::string key = source_key(kernel.source);
    entries.push_back(content_hash(fmt::format("{} {} {} {}", gpu.name, gpu.target.architecture, key, seen[key]++)));
  }
  return entries;
}

}  // namespace

std::vector<Launch> select_launches(Device& device, const Schedule& schedule, const CompileOptions& options) {
  const Program& program = schedule.program;
  const Target target = planning_target(device.facts().target, options);
  std::vector<Kernel> kernels = choose_kernels(program, target, options.tactic_seed);
  if (options.tactic_seed != 0) return load(device, program, kernels, options.progress);

  const std::vector<std::string> entries = cache_entries(device.facts(), kernels);
  std::vector<std::string> stored;
  std::vector<std::size_t> untuned;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    stored.push_back(read_tuning(device.facts().name, entries[i], options));
    if (stored[i].empty()) untuned.push_back(i);
    if (stored[i].empty() || stored[i].substr(1) == kernels[i].tactic) continue;
    for (const Tactic& tactic : ways_to_run({program.steps[i], program, target}))
      if (tactic.name == stored[i].substr(1)) kernels[i] = tactic.make();
  }
  use_trusted_kernels(program, target, options, kernels);
  if (target.architecture == device.facts().architecture) record_kernels(kernels, target, options);
  std::vector<Launch> launches = load(device, program, kernels, options.progress);
  for (std::size_t i = 0; i < launches.size(); ++i) launches[i].overlaps = !stored[i].starts_with(kWaits);

  if (options.tune && !untuned.empty()) {
    tune(device, schedule, untuned, launches, options.progress);
    for (const std::size_t i : untuned)
      write_tuning(device.facts().name, entries[i], (launches[i].overlaps ? kOverlaps : kWaits) + launches[i].tactic,
                   options);
  }
  return launches;
}

}  // namespace lobula::cuda
