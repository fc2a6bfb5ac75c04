#pragma once

#include "backend/backend.h"
#include "graph/layer_precisions.h"

namespace lobula {

/// What one tensor has held, channel by channel.
class ChannelStatistics {
 public:
  /// Takes each channel's largest magnitude and mean in one run, and the lowest value of all.
  void add(std::span<const float> peaks, std::span<const float> means, float lowest, double pixels);

  /// The largest magnitude, which is not finite if any value was not.
  float peak() const;
  /// With room for pictures that were not seen. Empty if nothing was, or if the peak is not finite.
  Ranges ranges() const;
  /// How far below zero any channel may reach, with room too.
  float floor() const;
  std::vector<float> means() const;

 private:
  /// The sums are over the tensors.
  struct Channel {
    float peak = 0;
    double peaks = 0;
    double squared_peaks = 0;
    double means = 0;
  };

  std::vector<Channel> channels_;
  float lowest_ = 0;
  int count_ = 0;
  double pixels_ = 0;
  bool mixed_ = false;  ///< Layers of different widths share a name.
};

struct ObservedLayer {
  ChannelStatistics input;
  ChannelStatistics residual;
  float output_peak = 0;
  bool can_be_int8 = false;
  double multiply_adds = 0;
  /// The name of the first of the layers that a back end may merge with this one, and that so share a precision.
  std::string unit;
};

using Observations = std::map<std::string, ObservedLayer>;

/// A back end that runs graphs on another, and records what passes through their layers. An engine on it therefore
/// shows the layers just what any other engine would. For one thread, and `observations` must outlive it.
std::unique_ptr<Backend> observing(std::unique_ptr<Backend> backend, Observations& observations);

}  // namespace lobula
