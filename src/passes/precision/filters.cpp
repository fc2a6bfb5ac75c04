#include "passes/precision/filters.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "graph/ops/conv.h"

namespace lobula {
namespace {

/// Rounds the taps that one filter has for one channel, and returns the sum of their errors. Neighbouring pixels are
/// much alike, so that sum matters more than any one error: the taps nearest to a half go the other way to cancel it.
float round_taps(std::span<const float> exact, std::span<std::int8_t> rounded) {
  float error = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    rounded[i] = static_cast<std::int8_t>(std::lrint(exact[i]));
    error += static_cast<float>(rounded[i]) - exact[i];
  }
  while (std::abs(error) > 0.501F) {
    const float sign = std::copysign(1.0F, error);
    const auto excess = [&](std::size_t i) { return sign * (static_cast<float>(rounded[i]) - exact[i]); };
    std::size_t worst = 0;
    for (std::size_t i = 1; i < exact.size(); ++i)
      if (excess(i) > excess(worst)) worst = i;
    rounded[worst] = static_cast<std::int8_t>(static_cast<float>(rounded[worst]) - sign);
    error -= sign;
  }
  return error;
}

}  // namespace

std::vector<float> numbers_in(const Value* constant) {
  const auto numbers = constant->constant.value().values<float>();
  return {numbers.begin(), numbers.end()};
}

Tensor with_scales_folded(const Node& conv, const std::vector<float>& scales) {
  const Tensor& weights = conv.inputs[1]->constant.value();
  const Shape& shape = weights.shape();
  const std::int64_t group_filters = shape[0] / conv.op.as<ops::Conv>()->groups;
  const std::int64_t taps = shape[2] * shape[3];
  Tensor folded(DataType::Float32, shape);
  auto from = weights.values<float>().begin();
  auto to = folded.values<float>().begin();
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    for (const float scale : std::span(scales).subspan(filter / group_filters * shape[1], shape[1])) {
      to = std::transform(from, from + taps, to, [=](float weight) { return weight * scale; });
      from += taps;
    }
  }
  return folded;
}

Int8Filters quantised_filters(const Node& conv, const Int8Coding& input, const std::vector<float>& input_means) {
  Tensor folded = with_scales_folded(conv, input.scales);
  const Shape& shape = folded.shape();
  const std::int64_t group_filters = shape[0] / conv.op.as<ops::Conv>()->groups;
  const std::int64_t taps = shape[2] * shape[3];
  const std::int64_t depth = shape[1] * taps;
  Int8Filters filters{Tensor(DataType::Int8, shape), {}, numbers_in(conv.inputs[2])};
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    const auto exact = folded.values<float>().subspan(filter * depth, depth);
    const auto rounded = filters.weights.values<std::int8_t>().subspan(filter * depth, depth);
    if (!std::ranges::all_of(exact, [](float weight) { return std::isfinite(weight); }))
      fail<ModelError>("node '{}' has a weight that is not a finite number, so it cannot be quantised", conv.name);
    const float peak = std::abs(std::ranges::max(exact, {}, [](float weight) { return std::abs(weight); }));
    const float scale = filters.scales.emplace_back(std::max(peak / kInt8Steps, std::numeric_limits<float>::min()));
    for (float& weight : exact) weight = std::clamp(weight / scale, -kInt8Steps, kInt8Steps);
    double excess = 0;  // What the zeros, and on average the rounding, add to a sum.
    for (std::int64_t c = 0; c < shape[1]; ++c) {
      const auto own = rounded.subspan(c * taps, taps);
      const float error = round_taps(exact.subspan(c * taps, taps), own);
      const std::int64_t channel = filter / group_filters * shape[1] + c;
      excess += std::accumulate(own.begin(), own.end(), 0.0) * input.zeros[channel];
      if (input_means.size() == input.scales.size()) excess += error * input_means[channel] / input.scales[channel];
    }
    filters.bias[filter] -= static_cast<float>(excess * scale);
  }
  return filters;
}

}  // namespace lobula
