#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <future>
#include <random>
#include <utility>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"
#include "engine/engine.h"
#include "engine/tensor_inputs.h"
#include "vision/description/inputs.h"

namespace lobula {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Size kFrameSize{1920, 1080};
constexpr std::int64_t kDistinctFrames = 32;  // Enough that a batch cannot sit in a cache.
constexpr std::size_t kEnqueueRuns = 100;
constexpr std::size_t kCallers = 3;
constexpr unsigned kSeed = 1;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

double ms_since(Clock::time_point start) { return 1000 * seconds_since(start); }

Picture noise() {
  std::minstd_rand random(kSeed);
  Picture picture(kFrameSize.width, kFrameSize.height);
  std::generate_n(picture.row(0), picture.pitch() * picture.height(), [&] { return random() >> 8; });
  return picture;
}

Picture packed_copy(const PictureView& picture) {
  const bool has_planes = picture.format == PixelFormat::Nv12 || picture.format == PixelFormat::PlanarRgb;
  return {picture, has_planes ? PixelFormat::Rgb : picture.format};
}

std::string in_words(const BenchmarkOptions& options) {
  if (options.scope == Scope::Network)
    return fmt::format("the bare network, on {} tensors that are on the device; {}",
                       options.tensors.empty() ? "random" : "the given",
                       options.copies ? "copies are timed apart" : "no copies");
  const std::string frames = options.picture
                                 ? fmt::format("the {}x{} picture", options.picture->width, options.picture->height)
                                 : fmt::format("{} noise (which leaves NMS little to do)", to_string(kFrameSize));
  if (options.scope == Scope::Pixels)
    return fmt::format("resizing, the network, decoding and NMS, from {} on the device; no copies", frames);
  return fmt::format("upload, resizing, the network, decoding, NMS and download, from {} in host memory", frames);
}

/// Copies are timed by the wall's clock, and the run by the device's.
Benchmark::Run run_with_copies(Execution& execution, const Network& network, const NamedTensors& inputs) {
  Benchmark::Run run;
  const auto uploading = Clock::now();
  set_inputs(execution, network, inputs);
  execution.wait();
  run.upload_ms = ms_since(uploading);
  run.ms = execution.timed_run();
  const auto downloading = Clock::now();
  for (std::size_t i = 0; i < network.outputs.size(); ++i) execution.output(i);
  run.download_ms = ms_since(downloading);
  return run;
}

void warm_up(Execution& execution, const std::function<Benchmark::Run()>& run, double seconds, Benchmark& result) {
  const auto start = Clock::now();
  run();
  do {
    const auto enqueuing = Clock::now();
    execution.run();
    result.enqueue_ms.push_back(ms_since(enqueuing));
    execution.wait();
  } while (seconds_since(start) < seconds / 2 && result.enqueue_ms.size() < kEnqueueRuns);
  while (seconds_since(start) < seconds) run();
}

void measure(const std::function<Benchmark::Run()>& run, const BenchmarkOptions& options, const Progress& progress,
             Benchmark& result) {
  std::vector<double> times;
  const auto start = Clock::now();
  std::size_t reported = 0;
  for (double part = 0; part < 1 && times.size() < limits::kBenchmarkRuns;) {
    const double start_ms = ms_since(start);
    result.timings.emplace_back(run()).start_ms = start_ms;
    times.push_back(result.timings.back().ms);
    part = std::min(seconds_since(start) / options.seconds, static_cast<double>(times.size()) / options.fewest_runs);
    if (const auto percent = static_cast<std::size_t>(part * 100); progress && percent > reported && percent < 100)
      progress("timing", reported = percent, 100);
  }
  if (progress) progress("timing", 100, 100);

  std::ranges::sort(times);
  result.runs = std::ssize(times);
  result.min_ms = times.front();
  result.median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  result.p99_ms = times[ceil_div(result.runs * 99, 100) - 1];
  result.images_per_s = 1000 * result.batch / result.median_ms;
}

double median_upload_ms(Execution& execution, const std::function<void()>& upload) {
  std::array<double, 21> times{};
  for (double& time : times) {
    const auto start = Clock::now();
    upload();
    execution.wait();
    time = ms_since(start);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// One caller's upload, another's network and a third's download run side by side.
double batches_per_second(ExecutionPool& pool, const std::function<void(Execution&)>& run, double seconds) {
  const auto rate_over = [&](double duration) {
    const auto start = Clock::now();
    std::atomic<std::int64_t> batches = 0;
    const auto keep_calling = [&](Execution& execution) {
      for (; seconds_since(start) < duration; ++batches) run(execution);
    };
    std::array<std::future<void>, kCallers> callers;
    for (auto& caller : callers) caller = std::async(std::launch::async, [&] { pool.lend(keep_calling); });
    for (auto& caller : callers) caller.get();
    return static_cast<double>(batches) / seconds_since(start);
  };
  rate_over(seconds / 4);  // Makes each caller's execution.
  return rate_over(seconds);
}

void add_profile(const std::vector<StepTime>& times, const Peaks& peaks, Precision precision, Benchmark& result) {
  const auto peak_for = [&](bool int8, bool fp16) {
    return int8 ? peaks.int8_operations : fp16 ? peaks.fp16_operations : peaks.fp32_operations;
  };
  result.peaks = {peak_for(precision == Precision::Int8, precision == Precision::Fp16), peaks.bytes, peaks.origin};
  double start_ms = 0;
  for (const auto& [name, kernel, ms, work] : times) {
    Benchmark::Step& step =
        result.steps.emplace_back(Benchmark::Step{name, kernel, ms, start_ms, work.operations, work.bytes});
    start_ms += ms;
    if (peaks.bytes <= 0 || ms <= 0) continue;
    const double computing =
        work.operations / peak_for(work.arithmetic == DataType::Int8, work.arithmetic == DataType::Float16);
    const double moving = work.bytes / peaks.bytes;
    step.roofline = 1000 * std::max(computing, moving) / ms;
    step.memory_bound = moving >= computing;
  }
}

}  // namespace

std::string_view to_string(Scope scope) {
  constexpr std::array kNames{"network", "pixels", "host"};
  return kNames.at(static_cast<std::size_t>(scope));
}

void validate(const BenchmarkOptions& options) {
  if (options.batch < 1 || options.batch > limits::kBatch)
    fail<InputError>("the batch must be from 1 to {}, not {}", limits::kBatch, options.batch);
  if (const bool valid = options.seconds > 0 && options.seconds <= limits::kBenchmarkSeconds; !valid)
    fail<InputError>("the seconds to measure must be above 0 and at most {}, not {}", limits::kBenchmarkSeconds,
                     options.seconds);
  if (options.picture && options.scope == Scope::Network)
    fail<InputError>("the scope network takes no picture; use --scope pixels or --scope host");
  if (options.picture) validate(*options.picture);
  if (options.scope != Scope::Network && (options.copies || !options.tensors.empty()))
    fail<InputError>("tensors and their copies belong to the scope network, not {}", to_string(options.scope));
  if (const double seconds = options.warm_up_seconds.value_or(0);
      std::isnan(seconds) || seconds < 0 || seconds > limits::kBenchmarkSeconds)
    fail<InputError>("the seconds to warm up must be from 0 to {}, not {}", limits::kBenchmarkSeconds, seconds);
  if (options.fewest_runs < 1 || std::cmp_greater(options.fewest_runs, limits::kBenchmarkRuns))
    fail<InputError>("the fewest runs must be from 1 to {}, not {}", limits::kBenchmarkRuns, options.fewest_runs);
}

Benchmark Engine::benchmark(const BenchmarkOptions& options) const {
  validate(options);
  const bool with_head = options.scope != Scope::Network;
  if (with_head) require_head();
  PlanKey key = options.tensors.empty() ? bare_plan_key(options.batch) : plan_key_for(network_, options.tensors);
  key.with_head = with_head;
  const std::int64_t unit =
      options.tensors.empty() || key.input_shapes[0].empty() ? exported_batch() : key.input_shapes[0][0];
  Benchmark result{.batch = static_cast<int>(key.copies * unit), .scope = options.scope, .includes = in_words(options)};

  NamedTensors inputs = options.tensors.empty() && !with_head ? random_inputs(network_, key) : options.tensors;
  for (auto& [name, tensor] : inputs)
    if (is_floating(tensor.type())) tensor = tensor.cast(DataType::Float32);  // Once, and not for each copy.
  std::vector<Picture> frames;
  std::vector<pipeline::Slot> slots;
  std::vector<std::shared_ptr<void>> locks;
  if (with_head) {
    frames.assign(std::min<std::int64_t>(result.batch, kDistinctFrames),
                  options.picture ? packed_copy(*options.picture) : noise());
    for (int slot = 0; slot < result.batch; ++slot) slots.emplace_back(frames[slot % frames.size()], description());
    key.input_shapes = input_shapes_at(network_, slots[0].placement.input);
  }

  // A model may leave its size open, so a time means little without it.
  if (!key.input_shapes.empty())
    result.includes = fmt::format("at an input of {}, {}", to_string(key.input_shapes[0]), result.includes);

  const bool overlaps = options.scope == Scope::Host && device().id.starts_with("cuda");
  for (const Picture& frame : overlaps ? std::span(frames) : std::span<Picture>()) locks.push_back(lock_memory(frame));
  if (overlaps)
    result.includes +=
        locks[0] ? " that is locked; throughput is of three callers" : "; throughput is of three callers";

  const std::shared_ptr<ExecutionPool> pool = plan(key);
  pool->lend([&](Execution& execution) {
    const auto upload = [&] { pipeline::set_slots(execution, result.batch, slots, description(), {}); };
    if (with_head) {
      upload();
    } else {
      set_inputs(execution, network_, inputs);
    }
    const auto run = [&]() -> Benchmark::Run {
      if (options.copies) return run_with_copies(execution, network_, inputs);
      if (options.scope != Scope::Host) return {.ms = execution.timed_run()};
      const auto start = Clock::now();
      run_batch(execution, result.batch, slots, {});
      return {.ms = ms_since(start)};
    };
    warm_up(execution, run, options.warm_up_seconds.value_or(options.seconds / 4), result);
    measure(run, options, options_.progress, result);
    if (options.profile) add_profile(execution.profile(), backend().peaks(), device().precision, result);
    if (overlaps) result.upload_ms = median_upload_ms(execution, upload);
  });
  const auto call = [&](Execution& execution) { run_batch(execution, result.batch, slots, {}); };
  if (overlaps) result.images_per_s = result.batch * batches_per_second(*pool, call, options.seconds);
  return result;
}

}  // namespace lobula
