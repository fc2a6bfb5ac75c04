#include "graph/ops/reductions.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/strides.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

using Kind = Reduce::Kind;

/// Calls `visit(line, elements)` with a copy of each line along the axis, widened from Stored to Wide.
template <class Stored = float, class Wide = double, class Visitor>
void for_each_line(const Tensor& tensor, const Lines& lines, Visitor visit) {
  const auto stored = tensor.values<Stored>();
  std::vector<Wide> elements(lines.size);
  for (std::int64_t line = 0; line < lines.count(); ++line) {
    for (std::int64_t i = 0; i < lines.size; ++i) elements[i] = stored[lines.at(line, i)];
    visit(line, std::span(elements));
  }
}

template <class T>
T reduce(Kind kind, std::span<T> line) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;  // Unsigned overflow wraps round.
  const auto fold = [&](Total total, auto combine) {
    for (const T element : line) total = combine(total, static_cast<Total>(element));
    return static_cast<T>(total);
  };
  switch (kind) {
    case Kind::Sum: return fold(0, std::plus{});
    case Kind::Mean: return fold(0, std::plus{}) / static_cast<T>(line.size());
    case Kind::Product: return fold(1, std::multiplies{});
    case Kind::Max: return *std::ranges::max_element(line);
    case Kind::Min: return *std::ranges::min_element(line);
    case Kind::ArgMax: return static_cast<T>(std::ranges::max_element(line) - line.begin());
    case Kind::ArgMin: break;
  }
  return static_cast<T>(std::ranges::min_element(line) - line.begin());
}

template <class Stored, class Wide>
Tensor reduce_lines(Kind kind, const Tensor& tensor, const Lines& lines) {
  Tensor result(data_type_of<Wide>(), {lines.count()});
  const auto values = result.values<Wide>();
  for_each_line<Stored, Wide>(tensor, lines,
                              [&](std::int64_t line, std::span<Wide> x) { values[line] = reduce(kind, x); });
  return result;
}

ValueType real_along(std::string_view op, const ValueType& input, int axis) {
  require_type(op, input, DataType::Float32);
  require_axis(op, input, axis);
  return input;
}

}  // namespace

std::vector<ValueType> Reduce::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  require_axis(kName, inputs[0], axis);
  ValueType result = inputs[0];
  if (result.type == DataType::Float16 || result.type == DataType::Float64)
    require_type(kName, result, DataType::Float32);
  if (result.shape[axis] == 0 && kind != Kind::Sum && kind != Kind::Product)
    fail<ModelError>("axis {} of {} is empty, so it has no mean or extreme", axis, to_string(result.shape));
  result.shape[axis] = 1;
  if (kind == Kind::ArgMax || kind == Kind::ArgMin) result.type = DataType::Int64;
  return {result};
}

void Reduce::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines lines(inputs[0].shape(), axis);
  const Tensor wide = inputs[0].type() == DataType::Float32
                          ? reduce_lines<float, double>(kind, inputs[0], lines)
                          : reduce_lines<std::int64_t, std::int64_t>(kind, inputs[0].cast(DataType::Int64), lines);
  const Tensor result = wide.cast(outputs[0].type());
  std::ranges::copy(result.bytes(), outputs[0].bytes().begin());
}

std::vector<ValueType> Softmax::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  return {real_along(kName, inputs[0], axis)};
}

void Softmax::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines lines(inputs[0].shape(), axis);
  const auto result = outputs[0].values<float>();
  for_each_line(inputs[0], lines, [&](std::int64_t line, std::span<double> x) {
    softmax_in_place(x);
    for (std::int64_t i = 0; i < lines.size; ++i) result[lines.at(line, i)] = static_cast<float>(x[i]);
  });
}

std::vector<ValueType> SoftmaxMean::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  ValueType result = real_along(kName, inputs[0], axis);
  if (result.shape[axis] != std::ssize(weights))
    fail<ModelError>("SoftmaxMean has {} weights for {} bins", weights.size(), result.shape[axis]);
  result.shape[axis] = 1;
  return {result};
}

void SoftmaxMean::evaluate(Inputs inputs, Outputs outputs) const {
  const auto result = outputs[0].values<float>();
  for_each_line(inputs[0], Lines(inputs[0].shape(), axis), [&](std::int64_t line, std::span<double> x) {
    softmax_in_place(x);
    result[line] = static_cast<float>(std::inner_product(x.begin(), x.end(), weights.begin(), 0.0));
  });
}

std::vector<ValueType> Normalize::infer(Types inputs) const {
  require_count(kName, inputs, 3);
  const ValueType& x = real_along(kName, inputs[0], axis);
  for (const ValueType& operand : inputs.subspan(1)) {
    require_type(kName, operand, DataType::Float32);
    if (broadcast(x.shape, operand.shape) != x.shape)
      fail<ModelError>("a scale or bias of shape {} does not fit {}", to_string(operand.shape), to_string(x.shape));
  }
  return {x};
}

void Normalize::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines lines(inputs[0].shape(), axis);
  const Tensor scale = broadcast_to(inputs[1], inputs[0].shape());
  const Tensor bias = broadcast_to(inputs[2], inputs[0].shape());
  const auto result = outputs[0].values<float>();
  for_each_line(inputs[0], lines, [&](std::int64_t line, std::span<double> x) {
    const double mean = reduce(Kind::Mean, x);
    for (double& element : x) element -= mean;
    const double variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size());
    const double deviation = std::sqrt(variance + epsilon);
    for (std::int64_t i = 0; i < lines.size; ++i) {
      const std::int64_t at = lines.at(line, i);
      result[at] = static_cast<float>(x[i] / deviation * scale.values<float>()[at] + bias.values<float>()[at]);
    }
  });
}

}  // namespace lobula::ops
