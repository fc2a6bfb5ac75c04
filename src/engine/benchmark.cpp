#include <algorithm>
#include <array>
#include <chrono>
#include <random>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/limits.h"
#include "engine/engine.h"
#include "vision/description/inputs.h"

namespace lobula {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Size kFrameSize{1920, 1080};
constexpr std::int64_t kDistinctFrames = 32;  // Enough that a batch cannot sit in a cache.
constexpr std::size_t kFewestRuns = 5;
constexpr std::size_t kMostRuns = 10'000'000;
constexpr unsigned kSeed = 1;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// Zeros draw less power than real data, which lets a device clock higher. Integers may be indices, so they are all 1.
Tensor random_input(DataType type, Shape shape, std::minstd_rand& random) {
  Tensor tensor(DataType::Float32, std::move(shape));
  std::uniform_real_distribution<float> uniform(0, type == DataType::UInt8 ? 256 : 1);
  const bool varied = type == DataType::Float32 || type == DataType::UInt8;
  for (float& value : tensor.values<float>()) value = varied ? uniform(random) : 1;
  return tensor.cast(type);
}

void set_random_inputs(Execution& execution, const Graph& graph, std::int64_t copies) {
  std::minstd_rand random(kSeed);
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value& input = *graph.inputs()[i].value;
    Shape shape = input.shape;
    if (shape.empty() && copies > 1) shape = {1};
    if (!shape.empty()) shape[0] *= copies;
    execution.set_input(i, random_input(input.type, shape, random));
  }
}

Picture noise() {
  std::minstd_rand random(kSeed);
  Picture picture(kFrameSize.width, kFrameSize.height);
  std::generate_n(picture.row(0), picture.pitch() * picture.height(), [&] { return random() >> 8; });
  return picture;
}

std::string in_words(const BenchmarkOptions& options) {
  if (options.scope == Scope::Network) return "the bare network, on random tensors that are on the device; no copies";
  const std::string frames = options.picture
                                 ? fmt::format("the {}x{} picture", options.picture->width, options.picture->height)
                                 : fmt::format("{} noise (which leaves NMS little to do)", to_string(kFrameSize));
  if (options.scope == Scope::Pixels)
    return fmt::format("resizing, the network, decoding and NMS, from {} on the device; no copies", frames);
  return fmt::format("upload, resizing, the network, decoding, NMS and download, from {} in host memory", frames);
}

/// `run` gives its own milliseconds.
void measure(const std::function<double()>& run, double seconds, const Progress& progress, Benchmark& result) {
  const auto warming = Clock::now();
  run();
  while (seconds_since(warming) < seconds / 4) run();

  std::vector<double> times;
  const auto start = Clock::now();
  std::size_t reported = 0;
  for (double part = 0; part < 1 && times.size() < kMostRuns;) {
    times.push_back(run());
    part = std::min(seconds_since(start) / seconds, static_cast<double>(times.size()) / kFewestRuns);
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
}

Benchmark Engine::benchmark(const BenchmarkOptions& options) const {
  validate(options);
  const bool with_head = options.scope != Scope::Network;
  if (with_head) require_head();
  if (!described_.graph)
    fail<InputError>(
        "{}: the shapes of its inputs are open; give --size WxH if it takes a picture, or export it with "
        "fixed shapes",
        network_.source);
  const std::int64_t copies = ceil_div(options.batch, exported_batch());
  Benchmark result{
      .batch = static_cast<int>(copies * exported_batch()), .scope = options.scope, .includes = in_words(options)};

  std::vector<Picture> frames;
  std::vector<pipeline::Slot> slots;
  std::vector<Shape> shapes = described_.input_shapes;
  if (with_head) {
    frames.assign(std::min<std::int64_t>(result.batch, kDistinctFrames),
                  options.picture ? Picture(*options.picture, options.picture->format) : noise());
    for (int slot = 0; slot < result.batch; ++slot) slots.emplace_back(frames[slot % frames.size()], description());
    shapes = input_shapes_at(network_, slots[0].placement.input);
  }

  plan({shapes, copies, with_head})->lend([&](Execution& execution) {
    if (with_head) {
      pipeline::set_slots(execution, result.batch, slots, description(), {});
    } else {
      set_random_inputs(execution, *described_.graph, copies);
    }
    const auto run = [&] {
      if (options.scope != Scope::Host) return execution.timed_run();
      const auto start = Clock::now();
      run_batch(execution, result.batch, slots, {});
      return 1000 * seconds_since(start);
    };
    measure(run, options.seconds, options_.progress, result);
    if (options.profile)
      for (const StepTime& step : execution.profile())
        result.steps.push_back({step.name, step.kernel, step.milliseconds});
  });
  return result;
}

}  // namespace lobula
