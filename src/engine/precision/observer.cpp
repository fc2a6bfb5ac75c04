#include "engine/precision/observer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "passes/precision/layers.h"

namespace lobula {
namespace {

/// For each channel of a tensor.
struct Summary {
  std::vector<float> peaks;  ///< Infinite where a value was not a number.
  std::vector<float> means;
  float lowest = 0;  ///< In any of them, and at most 0.
  double pixels = 0;
};

/// Takes [n, h, w, channels]. Magnitudes compare as their bits do, with NaN above all.
Summary summarise(const Tensor& tensor) {
  constexpr std::int32_t kMagnitude = 0x7fffffff;
  const std::size_t channels = tensor.shape().back();
  std::vector<std::int32_t> peaks(channels);
  std::vector<float> lowest(channels);
  std::vector<double> sums(channels);
  for (auto values = tensor.values<float>(); !values.empty(); values = values.subspan(channels)) {
    for (std::size_t c = 0; c < channels; ++c) {
      peaks[c] = std::max(peaks[c], std::bit_cast<std::int32_t>(values[c]) & kMagnitude);
      lowest[c] = std::min(lowest[c], values[c]);
      sums[c] += values[c];
    }
  }
  Summary summary{.pixels = static_cast<double>(tensor.size()) / static_cast<double>(channels)};
  for (std::size_t c = 0; c < channels; ++c) {
    const auto peak = std::bit_cast<float>(peaks[c]);
    summary.peaks.push_back(std::isnan(peak) ? INFINITY : peak);
    summary.lowest = std::min(summary.lowest, lowest[c]);
    summary.means.push_back(static_cast<float>(sums[c] / summary.pixels));
  }
  return summary;
}

/// One of a graph's added outputs, and the records that it goes to.
struct Probe {
  std::size_t output = 0;
  std::vector<ChannelStatistics*> readers;
  ObservedLayer* writer = nullptr;
};

class ObservingExecution final : public Execution {
 public:
  ObservingExecution(std::unique_ptr<Execution> inner, std::vector<Probe> probes)
      : inner_(std::move(inner)), probes_(std::move(probes)) {}

  void set_input(std::size_t index, const Tensor& tensor) override { inner_->set_input(index, tensor); }
  std::uint64_t stage(std::size_t slot, std::span<const std::byte> bytes) override {
    return inner_->stage(slot, bytes);
  }
  Tensor output(std::size_t index) override { return inner_->output(index); }
  double timed_run() override { return inner_->timed_run(); }
  std::vector<StepTime> profile() override { return inner_->profile(); }

  void run() override {
    inner_->run();
    for (const Probe& probe : probes_) {
      const Summary summary = summarise(inner_->output(probe.output));
      for (ChannelStatistics* reader : probe.readers)
        reader->add(summary.peaks, summary.means, summary.lowest, summary.pixels);
      if (probe.writer == nullptr) continue;
      for (const float peak : summary.peaks) probe.writer->output_peak = std::max(probe.writer->output_peak, peak);
    }
  }

 private:
  std::unique_ptr<Execution> inner_;
  std::vector<Probe> probes_;
};

struct ObservingPlan final : Plan {
  std::unique_ptr<Execution> new_execution() const override {
    return std::make_unique<ObservingExecution>(inner->new_execution(), probes);
  }

  std::shared_ptr<const Plan> inner;
  std::vector<Probe> probes;
};

class ObservingBackend final : public Backend {
 public:
  ObservingBackend(std::unique_ptr<Backend> inner, Observations& observations)
      : inner_(std::move(inner)), observations_(observations) {}

  std::string name() const override { return inner_->name(); }

  std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const override {
    optimise(graph, {});  // With no siblings merged, every layer has its own name.
    const auto plan = std::make_shared<ObservingPlan>();
    std::map<const Value*, std::size_t> probed;
    const auto probe = [&](Value* value) -> Probe& {
      if (probed.try_emplace(value, plan->probes.size()).second) {
        plan->probes.push_back({graph.outputs().size()});
        graph.add_output("probe", transpose(graph, value, {0, 2, 3, 1}));  // As it lies in memory.
      }
      return plan->probes[probed.at(value)];
    };

    std::map<const Value*, std::string> first_pointwise_reader;
    for (const Node* node : graph.nodes()) {
      const auto* conv = node->op.as<ops::Conv>();
      if (conv == nullptr) continue;
      ObservedLayer& layer = observations_[node->name];
      layer.can_be_int8 = can_read_int8(*node);
      layer.multiply_adds = multiply_adds(*node);
      const bool pointwise = conv->groups == 1 && conv->window == ops::Window{};
      layer.unit =
          pointwise ? first_pointwise_reader.try_emplace(node->inputs[0], node->name).first->second : node->name;
      probe(node->inputs[0]).readers.push_back(&layer.input);
      if (conv->residual() >= 0) probe(node->inputs[conv->residual()]).readers.push_back(&layer.residual);
      probe(node->outputs[0]).writer = &layer;
    }
    plan->inner = inner_->compile(std::move(graph), options);
    return plan;
  }

 private:
  std::unique_ptr<Backend> inner_;
  Observations& observations_;
};

}  // namespace

void ChannelStatistics::add(std::span<const float> peaks, std::span<const float> means, float lowest, double pixels) {
  lowest_ = std::min(lowest_, lowest);
  pixels_ += pixels;
  mixed_ |= count_++ > 0 && channels_.size() != peaks.size();
  channels_.resize(std::max(channels_.size(), peaks.size()));
  for (std::size_t c = 0; c < peaks.size(); ++c) {
    Channel& channel = channels_[c];
    channel.peak = std::max(channel.peak, peaks[c]);
    channel.peaks += peaks[c];
    channel.squared_peaks += static_cast<double>(peaks[c]) * peaks[c];
    channel.means += means[c];
  }
}

float ChannelStatistics::peak() const {
  return channels_.empty() ? 0 : std::ranges::max(channels_, {}, &Channel::peak).peak;
}

// Clipping costs far more than coarse steps do: in deep layers the largest values are the objects, and one that the
// calibration has not seen may light up any channel. So the fewer pixels were seen, the nearer each channel's range
// comes to the widest, and the more room is left above it.
Ranges ChannelStatistics::ranges() const {
  constexpr double kFewPixels = 1.3e4;
  constexpr double kManyPixels = 4e5;
  constexpr double kMostPull = 0.7;  // Of the way to the widest, in logarithms.
  constexpr double kMostRoom = 1.1;
  constexpr double kDeviations = 2;  // Of a run's peak.
  constexpr double kLeastShare = 1.0 / 128;
  constexpr double kLeastRange = 1e-12;
  const double widest = std::max<double>(peak(), kLeastRange);
  if (channels_.empty() || !std::isfinite(widest)) return {};
  if (mixed_) return {static_cast<float>(widest)};
  const double doubt = std::clamp(std::log(kManyPixels / pixels_) / std::log(kManyPixels / kFewPixels), 0.0, 1.0);
  Ranges ranges;
  for (const Channel& channel : channels_) {
    const double mean = channel.peaks / count_;
    const double deviation = std::sqrt(std::max(channel.squared_peaks / count_ - mean * mean, 0.0));
    const double seen = std::max({double{channel.peak}, mean + kDeviations * deviation, kLeastShare * widest});
    const double room = std::pow(std::max(widest / seen, 1.0), kMostPull) * kMostRoom;
    ranges.push_back(static_cast<float>(seen * std::pow(room, doubt)));
  }
  return ranges;
}

// An activation's bound is the same for all channels, and is soon reached. Values with no bound get room for more.
float ChannelStatistics::floor() const {
  constexpr float kRoom = 1.25F;
  return std::abs(lowest_) * kRoom;
}

std::vector<float> ChannelStatistics::means() const {
  std::vector<float> means;
  if (mixed_) return means;
  for (const Channel& channel : channels_) means.push_back(static_cast<float>(channel.means / count_));
  return means;
}

std::unique_ptr<Backend> observing(std::unique_ptr<Backend> backend, Observations& observations) {
  return std::make_unique<ObservingBackend>(std::move(backend), observations);
}

}  // namespace lobula
