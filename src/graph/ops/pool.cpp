#include "graph/ops/pool.h"

#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

/// The pixels first, first + dilation, ... that one window covers along an axis.
struct Taps {
  std::int64_t first;
  std::int64_t count;
};

/// Those from `low` up to, but without, `high`.
Taps taps_within(const Window& window, int axis, std::int64_t position, std::int64_t low, std::int64_t high) {
  const std::int64_t start = position * window.stride.at(axis) - window.pad_before.at(axis);
  const std::int64_t dilation = window.dilation.at(axis);
  const std::int64_t skipped = ceil_div(std::max<std::int64_t>(low - start, 0), dilation);
  const std::int64_t end = std::min(window.size.at(axis), ceil_div(high - start, dilation));
  return {start + skipped * dilation, std::max<std::int64_t>(end - skipped, 0)};
}

double pool_one(const Pool& pool, const float* pixels, const Window::Pair& size, std::int64_t y, std::int64_t x) {
  const Window& window = pool.window;
  const Taps rows = taps_within(window, 0, y, 0, size[0]);
  const Taps columns = taps_within(window, 1, x, 0, size[1]);
  double sum = 0;
  float highest = -std::numeric_limits<float>::infinity();
  for (std::int64_t i = 0; i < rows.count; ++i) {
    for (std::int64_t j = 0; j < columns.count; ++j) {
      const float pixel =
          pixels[(rows.first + i * window.dilation[0]) * size[1] + columns.first + j * window.dilation[1]];
      sum += pixel;
      highest = std::max(highest, pixel);
    }
  }
  if (pool.kind == Pool::Kind::Max) return highest;
  const auto padded = [&](int axis, std::int64_t position) {
    return taps_within(window, axis, position, -window.pad_before.at(axis), size.at(axis) + window.pad_after.at(axis));
  };
  const std::int64_t count =
      pool.kind == Pool::Kind::Average ? rows.count * columns.count : padded(0, y).count * padded(1, x).count;
  return sum / static_cast<double>(std::max<std::int64_t>(count, 1));
}

}  // namespace

std::vector<ValueType> Pool::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  const DataType type = kind == Kind::Max && inputs[0].type == DataType::Int8 ? DataType::Int8 : DataType::Float32;
  require_type(kName, inputs[0], type);
  require_real(kName, {DataType::Float32, inputs[0].shape}, 4);
  Shape shape = inputs[0].shape;
  for (int axis = 0; axis < 2; ++axis) {
    shape[2 + axis] = window.output_size(axis, shape[2 + axis], ceil_mode);
    const std::int64_t padding = std::max(window.pad_before.at(axis), window.pad_after.at(axis));
    if (padding > (window.size.at(axis) - 1) * window.dilation.at(axis))
      fail<ModelError>("a pooling window of {} pixels would lie wholly in its padding of {}", window.size.at(axis),
                       padding);
  }
  return {{type, shape}};
}

void Pool::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  const Tensor reals = inputs[0].cast(DataType::Float32);
  const auto pixels = reals.values<float>();
  Tensor pooled(DataType::Float32, outputs[0].shape());
  auto result = pooled.values<float>().begin();
  for (std::int64_t plane = 0; plane < shape[0] * shape[1]; ++plane)
    for (std::int64_t y = 0; y < outputs[0].shape()[2]; ++y)
      for (std::int64_t x = 0; x < outputs[0].shape()[3]; ++x)
        *result++ =
            static_cast<float>(pool_one(*this, &pixels[plane * shape[2] * shape[3]], {shape[2], shape[3]}, y, x));
  outputs[0] = pooled.cast(outputs[0].type());
}

}  // namespace lobula::ops
