// Builds and times a model, and reports as TensorRT's trtexec does, so that scripts which read its log go on working.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "commands.h"
#include "console.h"
#include "lobula/error.h"
#include "trtexec_flags.h"

namespace lobula::cli {
namespace {

using Json = nlohmann::ordered_json;
using Shapes = std::map<std::string, Shape>;

/// trtexec writes its information to standard output, and its warnings and errors to standard error.
void log(char level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &parts));
  (level == 'I' ? print : note)(fmt::format("[{}] [{}] {}", stamp.data(), level, text));
}

void info(std::string_view text) { log('I', text); }
void warn(std::string_view text) { log('W', text); }

void export_json(const std::string& path, const Json& json) {
  if (!path.empty()) write_file(path, json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

bool matches(std::string_view pattern, std::string_view name) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

/// The values of a flag, by the names of the inputs that they are for. A whole name outranks one with a *.
template <class Value>
std::map<std::string, Value> by_input(const std::map<std::string, Value>& given, const Description& model) {
  std::map<std::string, Value> values;
  for (const auto& [pattern, value] : given) {
    std::string names;
    bool used = false;
    for (const TensorInfo& input : model.inputs) {
      names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
      if (!matches(pattern, input.name)) continue;
      used = true;
      if (pattern == input.name || !values.contains(input.name)) values[input.name] = value;
    }
    if (!used) throw InputError(fmt::format("{} has no input '{}'; its inputs are {}", model.source, pattern, names));
  }
  return values;
}

/// The axis of the height, if the shape is that of pictures.
std::optional<std::size_t> height_axis(const Shape& shape) {
  if (shape.size() != 4) return std::nullopt;
  if (shape[1] == 3 || shape[1] == 1) return 2;
  return shape[3] == 3 || shape[3] == 1 ? std::optional<std::size_t>(1) : std::nullopt;
}

/// The size that the shapes give to a picture input that leaves it open.
std::optional<Size> chosen_size(const Description& model, const Shapes& shapes) {
  for (const TensorInfo& input : model.inputs) {
    const std::optional<std::size_t> axis = height_axis(input.shape);
    if (!axis) continue;
    const bool open = input.shape[*axis] < 0 || input.shape[*axis + 1] < 0;
    if (!open || !shapes.contains(input.name) || shapes.at(input.name).size() != 4) break;
    return Size{static_cast<int>(shapes.at(input.name)[*axis + 1]), static_cast<int>(shapes.at(input.name)[*axis])};
  }
  return std::nullopt;
}

Shape usual_shape(const TensorInfo& input, const Description& model, int batch) {
  Shape shape = input.shape;
  if (const std::optional<std::size_t> axis = height_axis(shape); axis && model.size) {
    if (shape[*axis] < 0) shape[*axis] = model.size->height;
    if (shape[*axis + 1] < 0) shape[*axis + 1] = model.size->width;
  }
  for (std::int64_t& size : shape) size = size < 0 ? 1 : size;
  if (!shape.empty()) shape[0] *= batch;
  if (std::ranges::any_of(input.shape, [](std::int64_t size) { return size < 0; }))
    warn(fmt::format("The input '{}' is dynamic and --shapes gives it none, so it runs at {}.", input.name,
                     to_string(shape)));
  return shape;
}

Tensor load_input(const TensorInfo& input, const Shape& shape, const std::string& path) {
  Tensor tensor(input.type, shape);
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw FileError(fmt::format("{}: {}; check the path", path, error.message()));
  if (size != tensor.bytes().size())
    throw InputError(fmt::format("{}: it has {} bytes, but the input '{}' ({} {}) takes {}", path, size, input.name,
                                 to_string(input.type), to_string(shape), tensor.bytes().size()));
  if (!std::ifstream(path, std::ios::binary)
           .read(reinterpret_cast<char*>(tensor.bytes().data()), std::ssize(tensor.bytes())))
    throw FileError(path + ": cannot be read; check its permissions");
  return tensor;
}

/// Wide integers may be indices or sizes, so they are all 1.
Tensor random_input(DataType type, const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  const bool real = type == DataType::Float32 || type == DataType::Float16 || type == DataType::Float64;
  for (float& value : tensor.values<float>())
    value = real ? uniform(random) : type == DataType::UInt8 ? 128 * (uniform(random) + 1) : 1;
  return tensor.cast(type);
}

NamedTensors make_inputs(const Description& model, const TrtexecRequest& request) {
  const Shapes shapes = by_input(request.shapes, model);
  const std::map<std::string, std::string> files = by_input(request.input_files, model);
  NamedTensors inputs;
  for (const TensorInfo& input : model.inputs) {
    const Shape shape =
        shapes.contains(input.name) ? shapes.at(input.name) : usual_shape(input, model, request.benchmark.batch);
    const bool loaded = files.contains(input.name);
    inputs[input.name] = loaded ? load_input(input, shape, files.at(input.name)) : random_input(input.type, shape);
    info(fmt::format("Input binding for {} with dimensions {} is created, from {}.", input.name, to_string(shape),
                     loaded ? files.at(input.name) : "random values"));
  }
  return inputs;
}

Model open_model(const TrtexecRequest& request) {
  ModelOptions options = request.options;
  options.progress = show_progress;
  options.notice = warn;
  BuildOptions building{{request.benchmark.batch}};
  const Description model = describe(request.model, options);
  const Shapes shapes = by_input(request.shapes, model);
  options.size = chosen_size(model, shapes);
  if (request.save_engine.empty()) return Model(request.model, options);

  if (!shapes.empty() && shapes.contains(model.inputs[0].name) && !shapes.at(model.inputs[0].name).empty())
    building.batches = {static_cast<int>(shapes.at(model.inputs[0].name)[0])};
  // An engine file is tuned at the shapes of its description, which sets only the batch and a picture's size.
  const auto stays_open = [&](const TensorInfo& input) {
    const bool sized = height_axis(input.shape) && (options.size || model.size);
    return !sized && !input.shape.empty() && std::count(input.shape.begin() + 1, input.shape.end(), -1) > 0;
  };
  if (options.tune && std::ranges::any_of(model.inputs, stays_open)) {
    warn("The engine is saved untuned, since its inputs have open sizes other than a batch and a picture's.");
    options.tune = false;
  }
  const Stopwatch stopwatch;
  const BuildReport report = lobula::build(request.model, request.save_engine, options, building);
  info(fmt::format("Engine built in {:g} sec.", stopwatch.seconds()));
  info(fmt::format("Created engine with size: {:g} MiB", static_cast<double>(report.bytes) / (1 << 20)));
  return Model(request.save_engine, {.device = options.device, .progress = show_progress, .notice = warn});
}

double sum(const std::vector<double>& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

std::string statistics(std::vector<double> times, const std::vector<double>& percentiles) {
  std::ranges::sort(times);
  const std::size_t count = times.size();
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", times.front(),
                                 times.back(), sum(times) / count, (times[(count - 1) / 2] + times[count / 2]) / 2);
  for (const double percentile : percentiles) {
    const auto above = static_cast<std::size_t>((100 - percentile) * count / 100);
    text += fmt::format(", percentile({:g}%) = {:g} ms", percentile, times[count - 1 - std::min(above, count - 1)]);
  }
  return text;
}

double latency(const Benchmark::Run& run) { return run.upload_ms + run.ms + run.download_ms; }

void report_times(const Benchmark& all, const TrtexecRequest& request, const DeviceInfo& device) {
  const auto column = [&](const auto& part) {
    std::vector<double> times;
    for (const Benchmark::Run& run : all.timings) times.push_back(std::invoke(part, run));
    return times;
  };
  const auto line = [&](std::string_view name, std::vector<double> times) {
    info(fmt::format("{}: {}", name, statistics(std::move(times), request.percentiles)));
  };
  const double wall =
      std::ranges::max(column([](const Benchmark::Run& run) { return run.start_ms + latency(run); })) / 1000;
  info(fmt::format("Timing trace has {} queries over {:g} s", all.timings.size(), wall));
  info("=== Performance summary ===");
  info(fmt::format("Throughput: {:g} qps", all.timings.size() / wall));
  line("Latency", column(latency));
  line("Enqueue Time", all.enqueue_ms);
  line("H2D Latency", column(&Benchmark::Run::upload_ms));
  line("GPU Compute Time", column(&Benchmark::Run::ms));
  line("D2H Latency", column(&Benchmark::Run::download_ms));
  info(fmt::format("Total Host Walltime: {:g} s", wall));
  info(fmt::format("Total GPU Compute Time: {:g} s", sum(column(&Benchmark::Run::ms)) / 1000));
  info(fmt::format("A query is a batch of {}. GPU Compute Time is the bare network's on {}. {}", all.batch, device.name,
                   request.benchmark.copies ? "Copies are from pageable memory, and overlap only other streams' runs."
                                            : "Nothing is copied."));
  if (request.export_times.empty()) return;

  Json runs = Json::array();
  for (const auto& run : all.timings) {
    const double computing = run.start_ms + run.upload_ms;
    runs.push_back({{"startH2dMs", run.start_ms},
                    {"endH2dMs", computing},
                    {"startComputeMs", computing},
                    {"endComputeMs", computing + run.ms},
                    {"startD2hMs", computing + run.ms},
                    {"endD2hMs", run.start_ms + latency(run)},
                    {"h2dMs", run.upload_ms},
                    {"computeMs", run.ms},
                    {"d2hMs", run.download_ms},
                    {"latencyMs", latency(run)}});
  }
  export_json(request.export_times, runs);
}

/// Every stream's runs in one.
Benchmark time_streams(const Model& model, const NamedTensors& inputs, const TrtexecRequest& request) {
  BenchmarkOptions options = request.benchmark;
  options.tensors = inputs;
  options.batch = 1;
  options.profile = false;
  std::vector<std::future<Benchmark>> others;
  for (int stream = 1; stream < request.streams; ++stream)
    others.push_back(std::async(std::launch::async, [&] { return model.benchmark(options); }));
  Benchmark all = model.benchmark(options);
  for (std::future<Benchmark>& other : others) std::ranges::copy(other.get().timings, std::back_inserter(all.timings));
  return all;
}

/// A step has one time, which stands for the total, the mean and the median of one iteration.
void report_steps(const Model& model, const NamedTensors& inputs, const TrtexecRequest& request) {
  const Benchmark result = model.benchmark({.seconds = 0.01, .profile = true, .tensors = inputs, .fewest_runs = 1});
  const double total = result.steps.empty() ? 0 : result.steps.back().start_ms + result.steps.back().ms;
  const auto row = [&](double ms, std::string_view name) {
    if (request.dump_profile)
      info(fmt::format("{0:11.2f}{0:13.4f}{0:13.4f}{1:10.1f}   {2}", ms, 100 * ms / total, name));
  };
  if (request.dump_profile) {
    info("=== Profile (1 iterations ) ===");
    info("   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer");
  }
  Json profile = Json::array({{{"count", 1}}});
  Json layers{{"Layers", Json::array()}, {"Bindings", Json::array()}};
  for (const Benchmark::Step& step : result.steps) {
    row(step.ms, step.name);
    profile.push_back({{"name", step.name},
                       {"timeMs", step.ms},
                       {"averageMs", step.ms},
                       {"medianMs", step.ms},
                       {"percentage", 100 * step.ms / total}});
    layers["Layers"].push_back({{"Name", step.name}, {"LayerType", step.kernel}});
  }
  row(total, "Total");
  for (const auto* ports : {&model.description().inputs, &model.description().outputs})
    for (const TensorInfo& port : *ports) layers["Bindings"].push_back(port.name);
  if (request.dump_layers) {
    info("Layers:");
    for (const Benchmark::Step& step : result.steps) info(fmt::format("{}: {}", step.name, step.kernel));
  }
  export_json(request.export_profile, profile);
  export_json(request.export_layers, layers);
}

void report_outputs(const Model& model, const NamedTensors& inputs, const TrtexecRequest& request) {
  const NamedTensors outputs = model.run_network(inputs);
  Json exported = Json::array();
  if (request.dump_output) info("Output Tensors:");
  for (const TensorInfo& port : model.description().outputs) {
    const Tensor tensor = outputs.at(port.name).cast(DataType::Float64);
    const std::span<const double> values = tensor.values<double>();
    exported.push_back({{"name", port.name},
                        {"dimensions", to_string(tensor.shape())},
                        {"values", std::vector(values.begin(), values.end())}});
    if (!request.dump_output) continue;
    std::string text;
    for (const double value : values) text += fmt::format("{}{:g}", text.empty() ? "" : " ", value);
    info(fmt::format("{}: ({})", port.name, to_string(tensor.shape())));
    info(text);
  }
  export_json(request.export_output, exported);
}

void carry_out(const TrtexecRequest& request) {
  for (const std::string& text : request.notes) warn(text);
  const Model model = open_model(request);
  const DeviceInfo& device = model.device();
  info(fmt::format("Selected Device: {}{}{}", device.name, device.reason.empty() ? "" : ", because ", device.reason));
  info(fmt::format("Precision: {}", to_string(device.precision)));
  // Without an engine to save, one run is what shows that the model builds.
  const bool dumps_steps = request.benchmark.profile;
  if (request.skip_inference && !request.save_engine.empty() && !dumps_steps) return;
  const NamedTensors inputs = make_inputs(model.description(), request);
  if (request.skip_inference) {
    model.run_network(inputs);
  } else {
    report_times(time_streams(model, inputs, request), request, device);
    if (request.dump_output || !request.export_output.empty()) report_outputs(model, inputs, request);
  }
  if (dumps_steps) report_steps(model, inputs, request);
}

}  // namespace

int trtexec(std::span<const std::string> arguments) {
  std::string banner = fmt::format("TensorRT.trtexec [Lobula v{}] # lobula trtexec", version());
  for (const std::string& argument : arguments) banner += " " + argument;
  int status = kWrongUsage;
  try {
    const TrtexecRequest request = parse_trtexec_flags(arguments);
    if (request.help) {
      print(kTrtexecHelp);
      return arguments.empty() ? kWrongUsage : kSuccess;
    }
    status = kFailure;
    print("&&&& RUNNING " + banner);
    carry_out(request);
    status = kSuccess;
  } catch (const Error& error) {
    std::string message = error.what();
    constexpr std::string_view kWeights = "--weights";  // The library names the option as the other commands do.
    if (const std::size_t at = message.rfind(kWeights); status == kFailure && at != std::string::npos)
      message.replace(at, kWeights.size(), "--model");
    log('E', message);
  }
  print(fmt::format("&&&& {} {}", status == kSuccess ? "PASSED" : "FAILED", banner));
  return status;
}

}  // namespace lobula::cli
