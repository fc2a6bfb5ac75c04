#include "trtexec_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "lobula/error.h"

namespace lobula::cli {

const char* const kTrtexecHelp =
    R"(Takes the command lines of TensorRT's trtexec: builds or loads an engine, then times it.
Usage: lobula trtexec --FLAG[=VALUE]...

Model     --onnx=FILE | --deploy=PROTOTXT [--model=CAFFEMODEL] [--output=NAME,...] | --loadEngine=FILE
Building  --saveEngine=FILE --skipInference --fp16 --int8 --best --calib=CACHE --stronglyTyped
          --builderOptimizationLevel=N (below 3, kernels are not tuned)
Shapes    --shapes=NAME:1x3x640x640,... --optShapes= --minShapes= --maxShapes= --batch=N
Timing    --warmUp=MS --duration=S --iterations=N --infStreams=N --noDataTransfers --loadInputs=NAME:FILE,...
Reports   --percentile=P,... --dumpProfile --dumpOutput --dumpLayerInfo
          --exportTimes=FILE --exportProfile=FILE --exportOutput=FILE --exportLayerInfo=FILE
Device    --device=N, or Lobula's --device=cpu; Lobula's --trust-kernels

The other flags of trtexec are accepted with a note. --useDLACore needs --allowGPUFallback: DLA is not supported.)";

namespace {

struct Ignored {
  std::string_view flags;  ///< Each between spaces.
  std::string_view reason;
};

constexpr std::array kIgnored{
    Ignored{" staticPlugins dynamicPlugins plugins setPluginsToSerialize ignoreParsedPluginLibs pluginInstanceNorm ",
            "there are no plugins, since TensorRT's plugin nodes are built-in operators"},
    Ignored{" memPoolSize workspace allocationStrategy useManagedMemory persistentCacheRatio weightStreamingBudget "
            "allowWeightStreaming ",
            "a plan takes just the memory that it needs"},
    Ignored{" timingCacheFile noBuilderCache noCompilationCache errorOnTimingCacheMiss avgTiming minTiming ",
            "tuning is kept in the engine file and in Lobula's cache"},
    Ignored{" tacticSources sparsity maxAuxStreams maxTactics preview heuristic directIO tilingOptimizationLevel ",
            "Lobula chooses among its own kernels"},
    Ignored{
        " versionCompatible vc hardwareCompatibilityLevel excludeLeanRuntime useRuntime leanDLLPath runtimePlatform ",
        "an engine file runs on any device, and with any later release"},
    Ignored{" refit stripWeights stripAllWeights dumpRefit ", "an engine file always holds its weights"},
    Ignored{" inputIOFormats outputIOFormats ", "tensors keep their declared layout, and real ones are copied as fp32"},
    Ignored{" precisionConstraints layerPrecisions layerOutputTypes layerDeviceTypes ",
            "layers that need a higher precision are found by measuring"},
    Ignored{" bf16 fp8 int4 ", "the precisions are fp32, fp16 and int8"},
    Ignored{" noTF32 ", "fp32 never uses TF32"},
    Ignored{" useCudaGraph noCudaGraph ", "a GPU always runs a CUDA graph"},
    Ignored{" useSpinWait noSpinWait exposeDMA threads sleepTime idleTime ",
            "each stream has its own thread, on which copies and runs follow each other at once"},
    Ignored{" explicitBatch maxBatch ", "any batch runs, and is compiled on first use"},
    Ignored{" separateProfileRun profilingVerbosity nvtxMode ", "a profile is always detailed, and a run of its own"},
    Ignored{" verbose avgRuns dumpRawBindingsToFile dumpOptimizationProfile ", "that report is not made"},
};

/// Commas inside single quotes do not separate.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  bool quoted = false;
  for (const char letter : text) {
    if (letter == '\'') {
      quoted = !quoted;
    } else if (letter == separator && !quoted) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

template <class Number>
Number to_number(std::string_view flag, std::string_view text, Number least, Number most) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (const bool within = number >= least && number <= most;
      error != std::errc{} || end != text.data() + text.size() || !within)
    throw InputError(fmt::format("--{} takes a number from {} to {}, not '{}'", flag, least, most, text));
  return number;
}

/// The flags, which are struck off as they are read.
class Flags {
 public:
  explicit Flags(std::span<const std::string> arguments) {
    for (const std::string& argument : arguments) {
      if (!argument.starts_with("--") && argument != "-h")
        throw InputError(fmt::format("'{}' is not a flag; trtexec's have the form --flag or --flag=value", argument));
      const std::string flag = argument == "-h" ? "help" : argument.substr(2);
      const std::size_t equals = flag.find('=');
      values_[flag.substr(0, equals)].push_back(equals == std::string::npos ? "" : flag.substr(equals + 1));
    }
  }

  bool take(const std::string& flag) { return values_.erase(flag) > 0; }
  std::vector<std::string> take_all(const std::string& flag) {
    const auto entry = values_.extract(flag);
    if (entry && std::ranges::count(entry.mapped(), "") > 0)
      throw InputError(fmt::format("--{0} needs a value, as in --{0}=VALUE", flag));
    return entry ? entry.mapped() : std::vector<std::string>{};
  }
  /// The last, or "".
  std::string take_text(const std::string& flag) {
    const std::vector<std::string> all = take_all(flag);
    return all.empty() ? "" : all.back();
  }
  template <class Number>
  Number take_number(const std::string& flag, Number usual, Number least, Number most) {
    const std::string text = take_text(flag);
    return text.empty() ? usual : to_number(flag, text, least, most);
  }
  /// NAME:VALUE,... where a name may hold colons.
  std::map<std::string, std::string> take_named(const std::string& flag) {
    std::map<std::string, std::string> named;
    for (const std::string& list : take_all(flag))
      for (const std::string& item : split(list, ',')) {
        const std::size_t colon = item.rfind(':');
        if (colon == std::string::npos) throw InputError(fmt::format("--{} takes NAME:VALUE, not '{}'", flag, item));
        named[item.substr(0, colon)] = item.substr(colon + 1);
      }
    return named;
  }

  const std::map<std::string, std::vector<std::string>>& left() const { return values_; }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

void read_model(Flags& flags, TrtexecRequest& request) {
  if (flags.take("uff")) throw InputError("a UFF model cannot be read; export its source to ONNX, and give --onnx");
  const std::array sources{flags.take_text("onnx"), flags.take_text("deploy"), flags.take_text("loadEngine")};
  if (std::ranges::count(sources, "") != 2)
    throw InputError("give one model, with --onnx=FILE, --deploy=PROTOTXT or --loadEngine=FILE");
  request.model = std::ranges::max(sources);
  request.loads_engine = !sources[2].empty();
  request.save_engine = flags.take_text("saveEngine");
  request.options.weights = flags.take_text("model");
  for (const std::string& list : flags.take_all("output"))
    std::ranges::move(split(list, ','), std::back_inserter(request.options.outputs));
}

void read_device(Flags& flags, TrtexecRequest& request) {
  if (const std::string device = flags.take_text("device"); !device.empty())
    request.options.device = device.find_first_not_of("0123456789") == std::string::npos ? "cuda:" + device : device;
  request.options.trust_kernels = flags.take("trust-kernels");
  const bool falls_back = flags.take("allowGPUFallback");
  if (flags.take_number("useDLACore", -1, -1, 255) < 0) return;
  if (!falls_back)
    throw InputError("DLA is not supported; leave out --useDLACore, or add --allowGPUFallback, to run on the GPU");
  request.notes.emplace_back("DLA is not supported, so every layer falls back from it.");
}

/// trtexec's flags allow a precision, where Lobula's demand one. Auto is fp16 wherever that is faster.
void read_precision(Flags& flags, TrtexecRequest& request) {
  ModelOptions& options = request.options;
  const bool best = flags.take("best");
  const bool int8 = flags.take("int8") || best;
  const bool typed = flags.take("stronglyTyped");
  const bool fp16 = flags.take("fp16") || typed;
  options.precision = int8 ? Precision::Int8 : fp16 || request.loads_engine ? Precision::Auto : Precision::Fp32;
  if (typed) request.notes.emplace_back("--stronglyTyped takes the device's fastest sound precision.");
  if (const std::string cache = flags.take_text("calib"); int8) {
    options.calibration = {.source = cache, .timing_only = cache.empty()};
  } else if (!cache.empty()) {
    request.notes.emplace_back("--calib has no effect without --int8.");
  }
  constexpr int kUsualLevel = 3;
  options.tune =
      flags.take_number("builderOptimizationLevel", kUsualLevel, 0, 5) >= kUsualLevel && !request.loads_engine;
}

/// Any shape runs, so the range that trtexec builds for only supplies the one to time.
void read_shapes(Flags& flags, TrtexecRequest& request) {
  for (const char* flag : {"minShapes", "maxShapes", "optShapes", "shapes"})
    for (const auto& [name, text] : flags.take_named(flag)) {
      Shape& shape = request.shapes[name] = {};
      if (text == "scalar") continue;
      for (const std::string& size : split(text, 'x')) shape.push_back(to_number(flag, size, 1, 1 << 30));
    }
  request.benchmark.batch = flags.take_number("batch", 1, 1, 1 << 30);
  request.input_files = flags.take_named("loadInputs");
}

void read_timing(Flags& flags, TrtexecRequest& request) {
  constexpr double kHour = 3600;
  constexpr double kInstant = 1e-6;
  BenchmarkOptions& timing = request.benchmark;
  timing.warm_up_seconds = flags.take_number("warmUp", 200.0, 0.0, 1000 * kHour) / 1000;
  timing.seconds = std::max(flags.take_number("duration", 3.0, 0.0, kHour), kInstant);
  timing.fewest_runs = std::max(flags.take_number("iterations", 10, 0, 1'000'000), 1);
  flags.take("includeDataTransfers");
  timing.copies = !flags.take("noDataTransfers");
  request.streams = flags.take_number("infStreams", flags.take_number("streams", 1, 1, 64), 1, 64);
  request.skip_inference = flags.take("skipInference");
  request.skip_inference |= flags.take("buildOnly");
}

void read_reports(Flags& flags, TrtexecRequest& request) {
  if (const std::string list = flags.take_text("percentile"); !list.empty()) {
    request.percentiles.clear();
    for (const std::string& text : split(list, ','))
      request.percentiles.push_back(to_number("percentile", text, 0.0, 100.0));
  }
  request.dump_output = flags.take("dumpOutput");
  request.dump_profile = flags.take("dumpProfile");
  request.dump_layers = flags.take("dumpLayerInfo");
  request.export_times = flags.take_text("exportTimes");
  request.export_output = flags.take_text("exportOutput");
  request.export_profile = flags.take_text("exportProfile");
  request.export_layers = flags.take_text("exportLayerInfo");
  request.benchmark.profile =
      request.dump_profile || request.dump_layers || !request.export_profile.empty() || !request.export_layers.empty();
}

}  // namespace

TrtexecRequest parse_trtexec_flags(std::span<const std::string> arguments) {
  Flags flags(arguments);
  TrtexecRequest request;
  request.help = flags.take("help") || arguments.empty();
  if (request.help) return request;
  for (const auto read : {read_model, read_device, read_precision, read_shapes, read_timing, read_reports})
    read(flags, request);
  for (const auto& [flag, values] : flags.left()) {
    const auto* ignored = std::ranges::find_if(kIgnored, [word = " " + flag + " "](const Ignored& group) {
      return group.flags.find(word) != std::string_view::npos;
    });
    if (ignored == kIgnored.end()) throw InputError(fmt::format("--{} is not one of trtexec's flags", flag));
    request.notes.push_back(fmt::format("--{} has no effect: {}.", flag, ignored->reason));
  }
  validate(request.options);
  validate(request.benchmark);
  return request;
}

}  // namespace lobula::cli
