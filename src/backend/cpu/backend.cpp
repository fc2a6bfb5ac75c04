#include "backend/cpu/backend.h"

#include <chrono>
#include <limits>

#include "backend/cpu/kernel.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/peaks.h"
#include "backend/work.h"
#include "base/arithmetic.h"
#include "base/cores.h"
#include "base/fail.h"
#include "base/limits.h"
#include "passes/chains.h"
#include "passes/lower.h"
#include "passes/memory.h"
#include "passes/precision/layers.h"
#include "passes/precision/simulate.h"

namespace lobula::cpu {
namespace {

constexpr std::size_t kGuardBytes = 256;
constexpr std::byte kPoison{0xff};
constexpr int kProfileRuns = 10;

template <class Work>
double milliseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

struct Device {
  const Routines* routines = nullptr;
  std::shared_ptr<ThreadPool> pool;
};

struct CpuPlan final : Plan {
  CpuPlan(Device on, Program lowered, const CompileOptions& options)
      : device(std::move(on)), program(std::move(lowered)), poison(options.poison_memory) {
    std::vector<const Step*> last_reader(program.buffers.size());
    for (const Step& step : program.steps)
      for (const View& input : step.inputs) last_reader[input.buffer] = &step;

    Preparation preparation(program, *device.routines, device.pool->threads(), options.tactic_seed, constants);
    for (const Step& step : program.steps) {
      kernels.push_back(prepare(step, preparation));
      scratch_floats = std::max(scratch_floats, round_up(kernels.back()->scratch_floats() + kOverread, kMaxLanes));
      for (const View& input : step.inputs)  // Kernels keep what they need in their own form.
        if (last_reader[input.buffer] == &step && is_constant(input, program))
          program.buffers[input.buffer].constant = Tensor();
    }
  }

  std::unique_ptr<Execution> new_execution() const override;

  Device device;
  Program program;
  bool poison;
  ConstantStore constants;
  std::vector<std::unique_ptr<Kernel>> kernels;  ///< For each step.
  Index scratch_floats = 0;                      ///< For each thread.
};

class CpuExecution final : public Execution {
 public:
  explicit CpuExecution(std::shared_ptr<const CpuPlan> plan)
      : plan_(std::move(plan)),
        arena_(plan_->program.arena_bytes),
        scratch_(plan_->scratch_floats * sizeof(float) * plan_->device.pool->threads()),
        workspace_{*plan_->device.routines, *plan_->device.pool, arena_.bytes().data(),
                   reinterpret_cast<float*>(scratch_.bytes().data()), plan_->scratch_floats} {
    if (!plan_->poison) return;
    std::ranges::fill(arena_.bytes(), kPoison);
    std::ranges::fill(scratch_.bytes(), kPoison);
  }

  void set_input(std::size_t index, const Tensor& tensor) override {
    const View& input = plan_->program.inputs.at(index);
    if (tensor.type() != input.type || tensor.shape() != input.shape)
      fail<InputError>("input {} takes {} {}, not {} {}", index, to_string(input.type), to_string(input.shape),
                       to_string(tensor.type()), to_string(tensor.shape()));
    std::ranges::copy(tensor.bytes(), port(input));
  }

  std::uint64_t stage(std::size_t /*slot*/, std::span<const std::byte> bytes) override {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
  }

  void run() override {
    const FlushDenormals flush;
    for (const auto& kernel : plan_->kernels) kernel->run(workspace_);
    if (plan_->poison) check_guards(plan_->program, arena_.bytes());
  }

  Tensor output(std::size_t index) override {
    const View& view = plan_->program.outputs.at(index);
    Tensor tensor(view.type, view.shape);
    std::copy_n(port(view), tensor.bytes().size(), tensor.bytes().data());
    return tensor;
  }

  void read_output(std::size_t index, std::size_t offset, std::span<std::byte> bytes) override {
    std::copy_n(port(plan_->program.outputs.at(index)) + offset, bytes.size(), bytes.data());
  }

  double timed_run() override {
    return milliseconds_of([&] { run(); });
  }

  /// Each step's least time over some whole runs, so that it finds the caches as it does in use.
  std::vector<StepTime> profile() override {
    std::vector<StepTime> times;
    for (std::size_t i = 0; i < plan_->kernels.size(); ++i) {
      const Step& step = plan_->program.steps[i];
      const std::string tactic = plan_->kernels[i]->tactic();
      times.push_back({step.name,
                       fmt::format("{} {}{}{}", step.op.name(), to_string(step.outputs[0].shape),
                                   tactic.empty() ? "" : " ", tactic),
                       std::numeric_limits<double>::infinity(), work_of(step)});
    }
    const FlushDenormals flush;
    for (int run = 0; run < kProfileRuns; ++run)
      for (std::size_t i = 0; i < times.size(); ++i)
        times[i].milliseconds =
            std::min(times[i].milliseconds, milliseconds_of([&] { plan_->kernels[i]->run(workspace_); }));
    return times;
  }

 private:
  std::byte* port(const View& view) const {
    return arena_.bytes().data() + plan_->program.buffers[view.buffer].arena_offset;
  }

  std::shared_ptr<const CpuPlan> plan_;
  Pages arena_;
  Pages scratch_;
  Workspace workspace_;
};

std::unique_ptr<Execution> CpuPlan::new_execution() const {
  return std::make_unique<CpuExecution>(std::static_pointer_cast<const CpuPlan>(shared_from_this()));
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(Device device) : device_(std::move(device)) {}

  std::string name() const override {
    const int threads = device_.pool->threads();
    return fmt::format("cpu ({}, {} thread{})", device_.routines->name, threads, threads == 1 ? "" : "s");
  }

  Peaks peaks() const override { return measure_peaks(*device_.routines, *device_.pool); }

  std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const override {
    if (options.precision != DataType::Float32)
      fail<InputError>("the CPU computes in fp32 only; choose that precision, or a GPU");
    const Fusions fusions{.attention = [](std::int64_t /*depth*/, std::int64_t /*width*/) { return true; }};
    optimise(graph, fusions_for(options.layers.get(), fusions));
    quantise(graph, options.layers.get());
    simulate_int8(graph);
    fold_upsampling(graph, /*repeats_residuals=*/false);
    Program program = lower(graph, {});
    graph = Graph();  // The program alone now holds the weights, and can let each go once it is packed.
    form_chains(program, [&](const Step& chain, const Step& /*first*/, const Step& /*second*/) {
      if (!can_chain(chain, program)) return false;
      return options.tactic_seed != 0 ? options.tactic_seed % 2 == 1 : chain_pays(chain, device_.pool->threads());
    });
    plan_memory(program, in_sequence(program), {options.reuse_buffers, options.poison_memory ? kGuardBytes : 0});
    return std::make_shared<CpuPlan>(device_, std::move(program), options);
  }

 private:
  Device device_;
};

}  // namespace

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const Routines* routines : supported_routines()) names.push_back(routines->name);
  return names;
}

std::unique_ptr<Backend> open_backend(int threads, std::string_view instruction_set) {
  if (threads < 0 || threads > limits::kThreads)
    fail<InputError>("cannot use {} threads; ask for 1 to {}, or 0 for one on each core", threads, limits::kThreads);
  for (const Routines* routines : supported_routines())
    if (routines->name == instruction_set)
      return std::make_unique<CpuBackend>(
          Device{routines, std::make_shared<ThreadPool>(threads > 0 ? threads : static_cast<int>(usable_cores()))});
  fail<DeviceError>("this processor has no instruction set '{}'; its best is {}", instruction_set,
                    instruction_sets().front());
}

std::unique_ptr<Backend> open_backend(int threads) { return open_backend(threads, instruction_sets().front()); }

}  // namespace lobula::cpu
