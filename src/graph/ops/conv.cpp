#include "graph/ops/conv.h"

#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

void check_step(const EpilogueStep& step, Types inputs, const Shape& output) {
  const std::string_view name = to_string(step.function);
  if (step.function != Function::Add && step.function != Function::PRelu) {
    if (arity(step.function) != 1 || step.operand != -1) fail<ModelError>("{} cannot follow a Conv's sum", name);
    return;
  }
  if (step.operand < 0 || step.operand >= std::ssize(inputs))
    fail<ModelError>("a Conv's {} reads input {} of {}", name, step.operand, inputs.size());
  require_shape(name, "an operand", inputs[step.operand], step.function == Function::Add ? output : Shape{output[1]});
}

/// Checks the types, and the scales that go with them. The epilogue is sound.
void check_types(const Conv& conv, Types inputs) {
  const std::int64_t filters = inputs[1].shape[0];
  const int residual = conv.residual();
  const auto is_int8 = [&](int input) { return input >= 0 && inputs[input].type == DataType::Int8; };
  const bool depthwise = conv.is_depthwise(inputs[0].shape[1], filters);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool int8 = i == 1 ? is_int8(0) && !depthwise : (i == 0 || i == residual) && is_int8(i);
    require_type(Conv::kName, inputs[i], int8 ? DataType::Int8 : DataType::Float32);
  }
  if (is_int8(1) != (conv.weight_scales >= 0) || is_int8(residual) != (conv.residual_scales >= 0))
    fail<ModelError>("a Conv's weights and residual have scales if they are int8, and not otherwise");
  if ((conv.output_offsets >= 0 && conv.output_factors < 0) || (conv.pad_values >= 0 && !is_int8(1)))
    fail<ModelError>("a Conv's offsets need factors, and its pad values need int8 weights");
  if (conv.pad_values >= std::ssize(inputs))
    fail<ModelError>("a Conv's pad values are input {} of {}", conv.pad_values, inputs.size());
  if (conv.pad_values >= 0) require_shape(Conv::kName, "pad values", inputs[conv.pad_values], {inputs[0].shape[1]});
  for (const int scales : {conv.weight_scales, conv.residual_scales, conv.output_factors, conv.output_offsets}) {
    if (scales >= std::ssize(inputs)) fail<ModelError>("a Conv's scales are input {} of {}", scales, inputs.size());
    if (scales >= 0) require_shape(Conv::kName, "scales", inputs[scales], {filters});
  }
}

/// Adds one channel, filtered by its taps, to the sums of one output plane.
void add_channel(const Window& window, const float* pixels, const Window::Pair& size, double pad, const float* taps,
                 std::span<double> sums, const Window::Pair& output) {
  const std::int64_t step = window.stride[1];
  for (std::int64_t ky = 0; ky < window.size[0]; ++ky) {
    for (std::int64_t kx = 0; kx < window.size[1]; ++kx) {
      const double weight = taps[ky * window.size[1] + kx];
      if (pad != 0)
        for (double& sum : sums) sum += weight * pad;
      const std::int64_t left = kx * window.dilation[1] - window.pad_before[1];
      const std::int64_t first = ceil_div(std::max<std::int64_t>(-left, 0), step);
      const std::int64_t end = std::min(output[1], ceil_div(size[1] - left, step));
      for (std::int64_t y = 0; y < output[0]; ++y) {
        const std::int64_t row = y * window.stride[0] + ky * window.dilation[0] - window.pad_before[0];
        if (row < 0 || row >= size[0]) continue;
        for (std::int64_t x = first; x < end; ++x)
          sums[y * output[1] + x] += weight * (pixels[row * size[1] + left + x * step] - pad);
      }
    }
  }
}

double scale_of(Inputs inputs, int scales, std::int64_t filter) {
  return scales < 0 ? 1 : inputs[scales].values<float>()[filter];
}

double offset_of(Inputs inputs, int offsets, std::int64_t channel) {
  return offsets < 0 ? 0 : inputs[offsets].values<float>()[channel];
}

void apply_step(const EpilogueStep& step, Inputs inputs, double residual_scale, std::int64_t plane, std::int64_t filter,
                std::span<double> sums) {
  const auto operands = step.operand < 0 ? std::span<const float>() : inputs[step.operand].values<float>();
  for (std::size_t i = 0; i < sums.size(); ++i) {
    double operand = 0;
    if (step.function == Function::Add) operand = operands[plane * sums.size() + i] * residual_scale;
    if (step.function == Function::PRelu) operand = operands[filter];
    sums[i] = apply(step.function, sums[i], operand, step.alpha, step.beta);
  }
}

Tensor repeated(const Tensor& coarse, std::int64_t repeat) {
  if (repeat == 1) return coarse;
  const Shape& shape = coarse.shape();
  const std::int64_t width = shape[3] * repeat;
  Tensor fine(coarse.type(), {shape[0], shape[1], shape[2] * repeat, width});
  const auto from = coarse.values<float>();
  const auto to = fine.values<float>();
  for (std::int64_t i = 0; i < std::ssize(to); ++i) to[i] = from[i / width / repeat * shape[3] + i % width / repeat];
  return fine;
}

std::int8_t quantised(double value) {
  return static_cast<std::int8_t>(std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), -128.0, 127.0));
}

}  // namespace

int Conv::residual() const {
  const auto step = std::ranges::find(epilogue, Function::Add, &EpilogueStep::function);
  return step != epilogue.end() ? step->operand : -1;
}

Tensor Conv::padding_sums(const Tensor& weights, const Tensor& scales, const Tensor& pads) const {
  const Shape& shape = weights.shape();
  const std::int64_t taps = shape[2] * shape[3];
  Tensor sums(DataType::Float32, {shape[0], shape[2], shape[3]});
  const auto bytes = weights.values<std::int8_t>();
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    const auto group_pads = pads.values<float>().subspan(filter / (shape[0] / groups) * shape[1]);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      double sum = 0;
      for (std::int64_t c = 0; c < shape[1]; ++c)
        sum += static_cast<double>(group_pads[c]) * bytes[(filter * shape[1] + c) * taps + tap];
      sums.values<float>()[filter * taps + tap] = static_cast<float>(sum * scales.values<float>()[filter]);
    }
  }
  return sums;
}

std::vector<ValueType> Conv::infer(Types inputs) const {
  if (inputs.size() < 3) require_count(kName, inputs, 3);
  require_real(kName, {DataType::Float32, inputs[0].shape}, 4);
  require_real(kName, {DataType::Float32, inputs[1].shape}, 4);
  const Shape& pictures = inputs[0].shape;
  const std::int64_t channels = pictures[1];
  const std::int64_t filters = inputs[1].shape[0];
  if (groups < 1 || channels < 1 || filters < 1 || channels % groups != 0 || filters % groups != 0)
    fail<ModelError>("{} channels and {} filters do not split into {} groups", channels, filters, groups);
  const Shape output{pictures[0], filters, window.output_size(0, pictures[2]), window.output_size(1, pictures[3])};
  require_shape(kName, "weights", inputs[1], {filters, channels / groups, window.size[0], window.size[1]});
  require_shape(kName, "a bias", inputs[2], {filters});
  if (residual_repeat < 1 || output[2] % residual_repeat != 0 || output[3] % residual_repeat != 0)
    fail<ModelError>("a Conv's output of {} cannot repeat a residual {} times", to_string(output), residual_repeat);
  for (const EpilogueStep& step : epilogue)
    check_step(step, inputs, {output[0], filters, output[2] / residual_repeat, output[3] / residual_repeat});
  check_types(*this, inputs);
  const DataType type = writes_int8() ? DataType::Int8 : DataType::Float32;
  if (split.empty()) return {{type, output}};

  const bool has_operands = std::ranges::any_of(epilogue, [](const EpilogueStep& step) { return step.operand >= 0; });
  if (groups != 1 || has_operands) fail<ModelError>("a Conv with groups or operands has only one output");
  std::vector<ValueType> parts;
  std::int64_t left = filters;
  for (const std::int64_t count : split) {
    if (count < 1 || count > left) break;
    left -= count;
    parts.push_back({type, {output[0], count, output[2], output[3]}});
  }
  if (left != 0 || parts.size() != split.size())
    fail<ModelError>("a Conv's {} filters do not split into {}", filters, to_string(split));
  return parts;
}

void Conv::evaluate(Inputs inputs, Outputs outputs) const {
  std::vector<Tensor> reals;
  for (const Tensor& input : inputs) reals.push_back(input.cast(DataType::Float32));
  if (residual() >= 0) reals[residual()] = repeated(reals[residual()], residual_repeat);
  const Shape& shape = inputs[0].shape();
  const auto pixels = reals[0].values<float>();
  const auto weights = reals[1].values<float>();
  const auto bias = inputs[2].values<float>();
  const std::int64_t filters = std::ssize(bias);
  const std::int64_t group_channels = shape[1] / groups;
  const Window::Pair size{outputs[0].shape()[2], outputs[0].shape()[3]};

  std::vector<double> sums(size[0] * size[1]);
  for (std::int64_t n = 0; n < shape[0]; ++n) {
    std::int64_t filter = 0;
    for (Tensor& output : outputs) {
      const std::int64_t planes = output.shape()[1];
      for (std::int64_t plane = n * planes; plane < (n + 1) * planes; ++plane, ++filter) {
        std::ranges::fill(sums, 0);
        const std::int64_t first_channel = filter / (filters / groups) * group_channels;
        for (std::int64_t c = 0; c < group_channels; ++c)
          add_channel(window, &pixels[(n * shape[1] + first_channel + c) * shape[2] * shape[3]], {shape[2], shape[3]},
                      offset_of(inputs, pad_values, first_channel + c),
                      &weights[(filter * group_channels + c) * window.size[0] * window.size[1]], sums, size);
        const double weight_scale = scale_of(inputs, weight_scales, filter);
        for (double& sum : sums) sum = sum * weight_scale + bias[filter];
        for (const EpilogueStep& step : epilogue)
          apply_step(step, reals, scale_of(inputs, residual_scales, filter), plane, filter, sums);
        if (!writes_int8()) {
          std::ranges::copy(sums, &output.values<float>()[plane * sums.size()]);
          continue;
        }
        const double factor = scale_of(inputs, output_factors, filter);
        const double offset = offset_of(inputs, output_offsets, filter);
        std::ranges::transform(sums, &output.values<std::int8_t>()[plane * sums.size()],
                               [&](double result) { return quantised(result * factor + offset); });
      }
    }
  }
}

}  // namespace lobula::ops
