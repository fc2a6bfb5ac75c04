// Ranges and sensitivities come from the CPU, which compiles a variant in milliseconds, and gives every machine the
// same scales. The loss that is reported, and held, is the device's own.
#include "engine/precision/calibrate.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "engine/precision/observer.h"
#include "engine/precision/samples.h"
#include "engine/tensor_inputs.h"
#include "import/tensor_ranges.h"
#include "passes/precision/layers.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

constexpr float kLargestSafeHalf = kLargestHalf / 2;  // Other pictures reach further than those that were seen.
constexpr std::size_t kRankingSamples = 4;

/// Layers that share a precision.
struct Unit {
  std::vector<std::string> layers;
  double multiply_adds = 0;
  double loss = 0;  ///< With these alone in INT8.
};

class Calibrator {
 public:
  Calibrator(const Engine& engine, const ModelOptions& options)
      : engine_(engine), options_(options), wants_int8_(engine.device().precision == Precision::Int8) {
    if (engine.network().layers) layers_ = *engine.network().layers;
    if (!wants_int8_) layers_.int8.clear();
    layers_.from_noise &= wants_int8_ && options.calibration.source.empty();
    if (!layers_.int8.empty()) report_.scales = "the model's own";
  }

  Calibrated run() && {
    const fs::path& source = options_.calibration.source;
    std::error_code error;
    if (source.empty()) {
      if (wants_int8_ && layers_.int8.empty()) use_noise();
    } else if (is_directory(source, error)) {
      use_folder(source);
    } else if (error) {
      fail<FileError>("{}: {}; check the path to calibrate from", source.string(), error.message());
    } else {
      use_cache(source);
    }
    if (wants_int8_ && layers_.int8.empty()) tell("No layer of this model runs in INT8");
    if (layers_.from_noise) {
      report_.scales = "from noise";
      tell("The INT8 scales come from noise, which serves for timing only; --calibrate gives true ones");
    }
    return {std::make_shared<const LayerPrecisions>(std::move(layers_)), std::move(report_)};
  }

 private:
  void tell(const std::string& sentence) const {
    if (options_.notice) options_.notice(sentence);
  }

  Device open(const std::string& id) const { return open_device({.device = id, .threads = options_.threads}); }

  Engine observer() {
    Device cpu = open("cpu");
    cpu.backend = observing(std::move(cpu.backend), observations_);
    return {engine_, std::move(cpu), nullptr};
  }

  void use_noise() {
    if (!options_.calibration.timing_only)
      fail<InputError>(
          "{}: int8 needs scales, and the model has none; give --calibrate with a folder of typical pictures",
          engine_.network().source);
    observer().run_network(random_inputs(engine_.network(), engine_.bare_plan_key(1)));
    take_observations(true);
    layers_.from_noise = true;
  }

  void use_cache(const fs::path& file) {
    const TensorRanges ranges = read_calibration_cache(file);
    if (!wants_int8_)
      fail<InputError>("{}: a calibration cache holds INT8 scales; add --precision int8", file.string());
    if (options_.calibration.max_loss)
      fail<InputError>("{}: a cache has no pictures to measure --max-loss on; calibrate from a folder", file.string());
    layers_.int8 = layers_reading(ranges, engine_.network());
    if (layers_.int8.empty())
      fail<InputError>(
          "{}: none of its {} tensors is the input of a layer of {}; a cache fits only the model that it "
          "was made for, so calibrate from a folder of pictures",
          file.string(), ranges.size(), engine_.network().source);
    report_.scales = fmt::format("from the cache {}", file.string());
  }

  void use_folder(const fs::path& folder) {
    samples_ = run_folder(folder, observer(), options_);
    // A network that was trained with its Q/DQ nodes does best with their scales.
    const bool trained = !layers_.int8.empty() && engine_.description().operators.contains("QuantizeLinear");
    take_observations(wants_int8_ && !trained);
    if (wants_int8_ && !trained) report_.scales = fmt::format("from {}", folder.string());

    const bool on_gpu = gpu_index(engine_.device().id).has_value();
    if (!wants_int8_ && engine_.device().precision != Precision::Fp16)
      return tell(
          fmt::format("Calibration looked for layers that overflow FP16, but measured no loss, as {} computes "
                      "in FP32; for INT8, add --precision int8",
                      engine_.device().id));
    const auto weight = [&](const Sample& sample) { return sample.weight(engine_.description()); };
    std::ranges::stable_sort(samples_, std::greater{}, weight);
    if (weight(samples_.front()) == 0)
      return tell(fmt::format("The loss is unknown, as the model finds nothing in {}; calibrate on typical pictures",
                              folder.string()));
    if (wants_int8_) hold_loss("cpu");
    if (on_gpu) hold_loss(engine_.device().id);
    report();
  }

  /// Only the model's own nodes count: a head's stay as they are.
  void take_observations(bool as_int8) {
    if (as_int8) layers_.int8.clear();
    for (const NetworkNode& node : engine_.network().nodes) {
      const auto found = observations_.find(node.name);
      if (found == observations_.end()) continue;
      const ObservedLayer& layer = found->second;
      if (std::max({layer.input.peak(), layer.residual.peak(), layer.output_peak}) > kLargestSafeHalf) {
        layers_.fp32.insert(node.name);
        layers_.int8.erase(node.name);
      } else if (as_int8 && layer.can_be_int8) {
        layers_.int8[node.name] = {layer.input.ranges(), layer.residual.ranges(), layer.input.means(),
                                   layer.input.floor(), layer.residual.floor()};
      }
    }
  }

  Agreement measure(const std::string& id, const LayerPrecisions& layers, std::span<const Sample> samples) const {
    Device device = open(id);
    if (id != "cpu") device.info.precision = engine_.device().precision;
    const Engine variant(engine_, std::move(device), std::make_shared<const LayerPrecisions>(layers));
    Agreement agreement;
    for (const Sample& sample : samples) sample.compare(variant, agreement);
    return agreement;
  }

  /// Puts first the units that harm the results most for the work that they save.
  void rank_units() {
    std::map<std::string, Unit> units;
    double work = 0;
    for (const auto& [name, layer] : observations_) {
      if (!layer.can_be_int8 || !layers_.int8.contains(name)) continue;
      units[layer.unit].layers.push_back(name);
      units[layer.unit].multiply_adds += layer.multiply_adds;
      work += layer.multiply_adds;
    }
    const auto richest = std::span<const Sample>(samples_).first(std::min(samples_.size(), kRankingSamples));
    for (auto& [first, unit] : units) {
      LayerPrecisions alone;
      for (const std::string& name : unit.layers) alone.int8[name] = layers_.int8.at(name);
      unit.loss = measure("cpu", alone, richest).loss();
      units_.push_back(std::move(unit));
      if (options_.progress) options_.progress("finding sensitive layers", units_.size(), units.size());
    }
    // The errors of layers are independent, so their squares add up. Even a small layer costs memory traffic.
    const double overhead = work / static_cast<double>(units_.size()) / 4;
    std::ranges::stable_sort(units_, std::greater{},
                             [&](const Unit& unit) { return unit.loss * unit.loss / (unit.multiply_adds + overhead); });
  }

  LayerPrecisions without_first_units(std::size_t count) const {
    LayerPrecisions layers = layers_;
    for (const Unit& unit : std::span(units_).first(count))
      for (const std::string& name : unit.layers) layers.int8.erase(name);
    return layers;
  }

  /// Keeps as few more units out of INT8 as it takes: twice as many each time, then by bisection.
  void hold_loss(const std::string& device) {
    const float max_loss = options_.calibration.max_loss.value_or(kDefaultMaxLoss);
    const auto holds = [&](std::size_t count) {
      const Agreement agreement = measure(device, without_first_units(count), samples_);
      if (agreement.loss() <= max_loss || count == units_.size()) agreement_ = agreement;
      return agreement.loss() <= max_loss;
    };
    if (holds(kept_)) return;
    if (units_.empty()) rank_units();
    std::size_t too_few = kept_;
    for (std::size_t step = 1; too_few < units_.size(); step *= 2, too_few = kept_) {
      kept_ = std::min(too_few + step, units_.size());
      if (!holds(kept_)) continue;
      while (kept_ - too_few > 1) {
        const std::size_t middle = (too_few + kept_) / 2;
        (holds(middle) ? kept_ : too_few) = middle;
      }
      return;
    }
    fail<ModelError>(
        "{}: even with no layer in INT8, {} has a loss of {:.4f}{}, which is over --max-loss {}; raise "
        "that, or use --precision fp32",
        engine_.network().source, device, agreement_.loss(), lost_objects(), max_loss);
  }

  std::string lost_objects() const {
    if (agreement_.objects() == 0) return "";
    return fmt::format(" and misses {} of the {} objects that FP32 finds", agreement_.objects_lost(),
                       agreement_.objects());
  }

  void report() {
    layers_ = without_first_units(kept_);
    for (const Unit& unit : std::span(units_).first(kept_))
      std::ranges::copy(unit.layers, std::back_inserter(report_.kept));
    report_.loss = agreement_.loss();
    report_.samples = samples_.size();
    report_.objects = agreement_.objects();
    report_.objects_lost = agreement_.objects_lost();
    const bool ruined = 2 * report_.objects_lost > report_.objects;
    tell(fmt::format("{}On {}, {} has a loss of {:.4f}{}{}", ruined ? "Warning: most detections are lost. " : "",
                     count_samples(samples_.size(), engine_.description()), to_string(engine_.device().precision),
                     agreement_.loss(), lost_objects(), ruined ? "; lower --max-loss" : ""));
  }

  const Engine& engine_;
  const ModelOptions& options_;
  bool wants_int8_;
  LayerPrecisions layers_;
  PrecisionReport report_;

  Observations observations_;
  std::vector<Sample> samples_;  ///< Those in which FP32 finds the most first.
  std::vector<Unit> units_;
  std::size_t kept_ = 0;  ///< How many of the units stay out of INT8.
  Agreement agreement_;   ///< With those kept.
};

}  // namespace

Network with_quantisers_taken(Network network, Precision precision) {
  if (precision != Precision::Int8) return network;
  const TensorRanges ranges = take_quantisers(network);
  if (ranges.empty() || (network.layers && !network.layers->int8.empty())) return network;
  network.layers = std::make_shared<const LayerPrecisions>(LayerPrecisions{layers_reading(ranges, network)});
  return network;
}

Calibrated calibrate(const Engine& engine, const ModelOptions& options) { return Calibrator(engine, options).run(); }

PrecisionReport report_precisions(const Engine& engine, PrecisionReport report) {
  const LayerPrecisions& layers = *engine.network().layers;
  report.fp32.assign(layers.fp32.begin(), layers.fp32.end());
  report.int8_layers = layers.int8.size();
  const std::vector<PlanKey> keys = engine.plan_keys(std::array{1});
  if (keys.empty() || is_built_for(engine.network(), Precision::Fp32)) return report;

  Graph graph = engine.graph_for(keys[0]);
  optimise(graph, {});
  std::ranges::copy(keep_overflows_in_fp32(graph, &layers), std::back_inserter(report.fp32));
  double all = 0;
  double in_int8 = 0;
  report.int8_layers = 0;
  for (const Node* node : graph.nodes()) {
    all += multiply_adds(*node);
    if (!layers.int8.contains(node->name) || !can_read_int8(*node) || is_depthwise(*node)) continue;
    in_int8 += multiply_adds(*node);
    ++report.int8_layers;
  }
  report.int8_share = all > 0 ? in_int8 / all : 0;
  return report;
}

}  // namespace lobula
