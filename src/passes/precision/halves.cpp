// Neighbouring pixels are much alike, so the sum of the errors of a filter's taps for one channel matters as much as
// the errors themselves. Some taps therefore go to the farther of the two halves around them, to cancel that sum.
#include <cmath>

#include "passes/precision/layers.h"

namespace lobula {
namespace {

struct Tap {
  float other = 0;  ///< The farther half.
  float step = 0;   ///< From the nearer one to that.
  float cost = 0;   ///< What the step adds to the square of the tap's own error.
};

void round_taps(std::span<const float> exact, std::span<float> rounded, std::span<Tap> taps) {
  float total = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    Half half(exact[i]);
    rounded[i] = static_cast<float>(half);
    const float error = rounded[i] - exact[i];
    total += error;
    if (error != 0) half.bits += std::abs(rounded[i]) < std::abs(exact[i]) ? 1 : -1;
    const auto other = static_cast<float>(half);
    const float step = other - rounded[i];
    taps[i] = {other, step, step * (step + 2 * error)};
  }
  for (;;) {
    std::size_t best = 0;
    float least = 0;
    for (std::size_t i = 0; i < taps.size(); ++i)
      if (const float change = taps[i].step * (taps[i].step + 2 * total) + taps[i].cost; change < least)
        best = i, least = change;
    if (least == 0) return;
    rounded[best] = taps[best].other;
    total += taps[best].step;
    taps[best] = {};
  }
}

}  // namespace

Tensor rounded_to_halves(const Tensor& weights) {
  std::vector<Tap> taps(weights.shape()[2] * weights.shape()[3]);
  if (taps.size() <= 1) return weights.cast(DataType::Float16).cast(DataType::Float32);
  Tensor result(DataType::Float32, weights.shape());
  const auto exact = weights.values<float>();
  const auto rounded = result.values<float>();
  for (std::size_t first = 0; first < exact.size(); first += taps.size())
    round_taps(exact.subspan(first, taps.size()), rounded.subspan(first, taps.size()), taps);
  return result;
}

}  // namespace lobula
