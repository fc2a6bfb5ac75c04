// A layer is a Conv of the optimised graph, known by the name of the model's node. Names and channels stay the same at
// any size and batch, so one table serves all of a model's plans.
#pragma once

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace lobula {

/// The largest magnitude in each channel. A single number stands for all the channels.
using Ranges = std::vector<float>;

struct Int8Layer {
  Ranges input;
  Ranges residual;                 ///< If empty, a residual stays real.
  std::vector<float> input_means;  ///< If known, the bias takes back what rounding the weights adds on average.
  /// How far below zero any channel reaches. The bytes that this saves make the steps finer.
  float input_floor = INFINITY;
  float residual_floor = INFINITY;
};

struct LayerPrecisions {
  std::map<std::string, Int8Layer> int8;
  std::set<std::string> fp32;  ///< Those that would overflow FP16.
  bool from_noise = false;     ///< The ranges serve for timing only.
};

}  // namespace lobula
