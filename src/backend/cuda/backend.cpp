#include "backend/cuda/backend.h"

#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/runtime/peaks.h"
#include "backend/cuda/stored.h"
#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "backend/cuda/tuner.h"
#include "backend/work.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace lobula::cuda {
namespace {

constexpr int kConverterThreads = 256;

class CudaPlan final : public Plan {
 public:
  CudaPlan(Device& gpu, Graph graph, const CompileOptions& options)
      : device(gpu),
        schedule(cuda::schedule(std::move(graph), planning_target(gpu.facts().target, options), options)),
        launches(select_launches(gpu, schedule, options)),
        poisoned(options.poison_memory) {
    for (Launch& launch : launches) launch.overlaps &= options.dependent_launch;
    for (Buffer& buffer : schedule.program.buffers) buffer.constant.reset();  // They are on the device now.
  }

  std::unique_ptr<Execution> new_execution() const override;

  /// The function of kernels/rows/convert.cuh, compiled at its first use.
  Handle converter(DataType from, DataType to) const {
    const std::scoped_lock lock(mutex_);
    Owned& function = converters_[{from, to}];
    if (function) return function.get();
    const Kernel kernel = Source()
                              .alias("From", type_name(from))
                              .alias("To", type_name(to))
                              .kernel("rows/convert", 1, kConverterThreads, {});
    function = device.functions_for({&kernel, 1}, {}).front();
    return function.get();
  }

  Device& device;
  Schedule schedule;
  std::vector<Launch> launches;
  bool poisoned;

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::pair<DataType, DataType>, Owned> converters_;
};

class CudaExecution final : public Execution {
 public:
  explicit CudaExecution(std::shared_ptr<const CudaPlan> plan)
      : plan_(std::move(plan)),
        program_(plan_->schedule.program),
        workspace_(plan_->device, program_),
        graph_(workspace_.instantiate(plan_->launches, plan_->schedule.dependencies)) {
    if (!plan_->poisoned) return;
    const Device::Scope scope(plan_->device);
    driver().fill(workspace_.arena(), 0xff, program_.arena_bytes, workspace_.stream());
  }

  void set_input(std::size_t index, const Tensor& tensor) override {
    const View& input = program_.inputs.at(index);
    if (tensor.type() != input.type || tensor.shape() != input.shape)
      fail<InputError>("input {} must be {} {}, not {} {}", index, to_string(input.type), to_string(input.shape),
                       to_string(tensor.type()), to_string(tensor.shape()));
    workspace_.upload(workspace_.address(input), tensor.bytes());
  }

  std::uint64_t stage(std::size_t slot, std::span<const std::byte> bytes) override {
    if (const std::optional<Address> address = plan_->device.address_in_place(bytes)) return *address;
    slots_.resize(std::max(slots_.size(), slot + 1));
    auto& [memory, capacity] = slots_[slot];
    if (!memory || capacity < bytes.size()) {
      memory = plan_->device.allocate(bytes.size());
      capacity = bytes.size();
    }
    workspace_.upload(address_of(memory), bytes);
    return address_of(memory);
  }

  void run() override {
    workspace_.run(graph_);
    if (!plan_->poisoned) return;
    std::vector<std::byte> arena(program_.arena_bytes);
    workspace_.download(arena, workspace_.arena());
    check_guards(program_, arena);
  }

  void wait() override {
    const Device::Scope scope(plan_->device);
    driver().await_stream(workspace_.stream());
  }

  Tensor output(std::size_t index) override {
    const View& view = program_.outputs.at(index);
    Tensor tensor(view.type, view.shape);
    workspace_.download(tensor.bytes(), workspace_.address(view));
    return tensor;
  }

  void read_output(std::size_t index, std::size_t offset, std::span<std::byte> bytes) override {
    workspace_.download(bytes, workspace_.address(program_.outputs.at(index)) + offset);
  }

  void gather_input(std::size_t index, const ValueType& whole, std::span<const Piece> pieces) override {
    for (const Piece& piece : pieces) {
      const Address to = workspace_.address(program_.inputs.at(index)) + piece.first * size_of(whole.type);
      const TensorView& from = piece.view;
      if (bytes_of(from).empty()) continue;
      if (from.memory == Memory::Gpu) {
        copy(reinterpret_cast<Address>(from.data), from.type, to, whole.type, element_count(from.shape));
      } else if (piece.is_ready_as(whole.type)) {
        workspace_.upload(to, bytes_of(from));
      } else {
        workspace_.upload(to, piece.as(whole.type).bytes());
      }
    }
  }

  void copy_output(std::size_t index, DataType type, const Piece& piece) override {
    const TensorView& to = piece.view;
    if (to.memory == Memory::Host || bytes_of(to).empty()) return Execution::copy_output(index, type, piece);
    copy(workspace_.address(program_.outputs.at(index)) + piece.first * size_of(type), type,
         reinterpret_cast<Address>(to.data), to.type, element_count(to.shape));
  }

  void follow(const Mark& mark) override {
    const Device::Scope scope(plan_->device);
    driver().await_event(workspace_.stream(), mark.get(), 0);
  }

  Mark mark() override { return plan_->device.mark(workspace_.stream()); }

  double timed_run() override { return workspace_.time(graph_); }

  /// In order, so that each step finds its real inputs.
  std::vector<StepTime> profile() override {
    constexpr int kRepeats = 32;
    std::vector<StepTime> times;
    for (std::size_t i = 0; i < program_.steps.size(); ++i) {
      const Launch& launch = plan_->launches[i];
      const Owned chain = workspace_.instantiate_chain({&launch, 1}, kRepeats);
      workspace_.run(chain);
      times.push_back({program_.steps[i].name, fmt::format("{} {}", describe(program_.steps[i]), launch.tactic),
                       workspace_.time(chain) / kRepeats, work_of(program_.steps[i])});
    }
    return times;
  }

 private:
  void copy(Address from, DataType from_type, Address to, DataType to_type, std::int64_t count) {
    const Device::Scope scope(plan_->device);
    if (from_type == to_type) return driver().copy(to, from, count * size_of(to_type), workspace_.stream());
    std::array<void*, 3> arguments{&from, &to, &count};
    driver().launch_kernel(plan_->converter(from_type, to_type), ceil_div(count, kConverterThreads), 1, 1,
                           kConverterThreads, 1, 1, 0, workspace_.stream(), arguments.data(), nullptr);
  }

  std::shared_ptr<const CudaPlan> plan_;
  const Program& program_;
  std::vector<std::pair<Owned, std::size_t>> slots_;  ///< Staged memory, with its size.
  Workspace workspace_;
  Owned graph_;
};

std::unique_ptr<Execution> CudaPlan::new_execution() const {
  return std::make_unique<CudaExecution>(std::static_pointer_cast<const CudaPlan>(shared_from_this()));
}

/// Throws DeviceError if no installed NVRTC serves the GPU.
GpuFacts usable_facts(int gpu, int limit, bool needs_compiler = true) {
  GpuFacts facts = facts_of(gpu, limit);
  if (facts.architecture < kOldestArchitecture)
    fail<DeviceError>("GPU {} ({}) is sm_{}, and the oldest with kernels is sm_{}; use --device cpu", gpu, facts.name,
                      facts.architecture, kOldestArchitecture);
  if (!needs_compiler) return facts;
  const Nvrtc& nvrtc = Nvrtc::get(facts.architecture);
  const int closest = nvrtc.closest_to(facts.architecture);
  if (closest == 0) nvrtc.require(facts.architecture);
  return facts_of(gpu, std::min(closest, facts.target.architecture));
}

std::string compiler_note(int gpu) {
  try {
    const GpuFacts facts = usable_facts(gpu, 0);
    const Nvrtc& nvrtc = Nvrtc::get(facts.architecture);
    if (facts.target.architecture != facts.architecture)
      return fmt::format("runs the kernels of sm_{}, since {}", facts.target.architecture,
                         nvrtc.problem_with(facts.architecture));
    return &nvrtc == &Nvrtc::get() ? "" : fmt::format("uses NVRTC {}, {}", nvrtc.version(), nvrtc.path());
  } catch (const DeviceError& error) {
    return fmt::format("cannot be used: {}", error.what());
  }
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int gpu, int limit, bool needs_compiler) : gpu_(gpu), facts_(usable_facts(gpu, limit, needs_compiler)) {}

  std::string name() const override {
    const int limit = facts_.target.architecture;
    return fmt::format("cuda:{} ({}, sm_{}{})", gpu_, facts_.name, facts_.architecture,
                       limit != facts_.architecture ? fmt::format(" limited to sm_{}", limit) : "");
  }
  DataType default_precision() const override { return facts_.target.fastest_precision(); }

  std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const override {
    return std::make_shared<const CudaPlan>(Device::get(gpu_, facts_.target.architecture), std::move(graph), options);
  }

  std::shared_ptr<void> lock(std::span<const std::byte> bytes) const override {
    return Device::get(gpu_, facts_.target.architecture).lock(bytes);
  }

  Peaks peaks() const override { return peaks_of(gpu_); }

 private:
  int gpu_;
  GpuFacts facts_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(int device_index, int limit, bool needs_compiler) {
  return std::make_unique<CudaBackend>(device_index, limit, needs_compiler);
}

Survey survey() {
  Survey found;
  if (const int version = driver_version())
    found.driver_version = fmt::format("{}.{}", version / 1000, version % 1000 / 10);
  try {
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
      const GpuFacts facts = facts_of(gpu);
      found.gpus.push_back({facts.name, facts.architecture, facts.memory_bytes, compiler_note(gpu)});
    }
  } catch (const DeviceError& error) {
    found.driver_problem = error.what();
  }
  try {
    found.nvrtc_version = Nvrtc::get().version();
    found.nvrtc_path = Nvrtc::get().path();
  } catch (const DeviceError& error) {
    found.nvrtc_problem = error.what();
  }
  return found;
}

}  // namespace lobula::cuda
