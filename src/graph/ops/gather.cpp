#include "graph/ops/gather.h"

#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

/// The input's shape with `size` elements taken along the axis.
Shape taken_from(std::string_view op, const ValueType& input, int axis, std::int64_t size) {
  if (input.shape[axis] == 0 && size > 0)
    fail<ModelError>("{} reads the empty axis {} of {}", op, axis, to_string(input.shape));
  Shape shape = input.shape;
  shape[axis] = size;
  return shape;
}

}  // namespace

std::vector<ValueType> Gather::infer(Types inputs) const {
  require_count(kName, inputs, 2);
  for (const ValueType& input : inputs) require_axis(kName, input, axis);
  require_type(kName, inputs[1], DataType::Int64);
  require_shape(kName, "indices", inputs[1], taken_from(kName, inputs[0], axis, inputs[1].shape[axis]));
  return {{inputs[0].type, inputs[1].shape}};
}

void Gather::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines from(inputs[0].shape(), axis);
  const Lines to(outputs[0].shape(), axis);
  const auto indices = inputs[1].values<std::int64_t>();
  const std::size_t bytes = size_of(outputs[0].type());
  for (std::int64_t line = 0; line < to.count(); ++line) {
    for (std::int64_t i = 0; i < to.size; ++i) {
      const std::int64_t given = indices[to.at(line, i)];
      const std::int64_t index = std::clamp<std::int64_t>(given < 0 ? given + from.size : given, 0, from.size - 1);
      std::copy_n(&inputs[0].bytes()[from.at(line, index) * bytes], bytes, &outputs[0].bytes()[to.at(line, i) * bytes]);
    }
  }
}

std::vector<ValueType> Resample::infer(Types inputs) const {
  require_count(kName, inputs, 3);
  require_type(kName, inputs[0], DataType::Float32);
  require_axis(kName, inputs[0], axis);
  require_real(kName, inputs[2], 2);
  require_type(kName, inputs[1], DataType::Int32);
  require_shape(kName, "positions", inputs[1], inputs[2].shape);
  return {{DataType::Float32, taken_from(kName, inputs[0], axis, inputs[2].shape[0])}};
}

void Resample::evaluate(Inputs inputs, Outputs outputs) const {
  const Lines from(inputs[0].shape(), axis);
  const Lines to(outputs[0].shape(), axis);
  const auto x = inputs[0].values<float>();
  const auto positions = inputs[1].values<std::int32_t>();
  const auto weights = inputs[2].values<float>();
  const auto result = outputs[0].values<float>();
  for (const std::int32_t position : positions)
    if (position < 0 || position >= from.size)
      fail<ModelError>("Resample reads position {} of {}", position, from.size);
  const std::int64_t taps = inputs[1].shape()[1];
  for (std::int64_t line = 0; line < to.count(); ++line) {
    for (std::int64_t i = 0; i < to.size; ++i) {
      double sum = 0;
      for (std::int64_t t = i * taps; t < (i + 1) * taps; ++t)
        sum += double{weights[t]} * x[from.at(line, positions[t])];
      result[to.at(line, i)] = static_cast<float>(sum);
    }
  }
}

}  // namespace lobula::ops
