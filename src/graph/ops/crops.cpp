#include "graph/ops/crops.h"

#include <cmath>

#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

/// The part of the picture that one new pixel covers on an axis.
struct Cover {
  Cover(float start, float step, std::int64_t i, std::int64_t size)
      : low(std::clamp(start + step * static_cast<float>(i), 0.0F, static_cast<float>(size))),
        high(std::clamp(start + step * static_cast<float>(i + 1), 0.0F, static_cast<float>(size))),
        first(static_cast<int>(low)),
        end(static_cast<int>(std::ceil(high))) {}

  float share(int pixel) const {
    return std::min(high, static_cast<float>(pixel + 1)) - std::max(low, static_cast<float>(pixel));
  }

  float low;
  float high;
  int first;
  int end;
};

void crop(const Crops& op, const Shape& shape, const float* picture, const float* box, float* result) {
  const float across = (box[2] - box[0]) / static_cast<float>(op.side);
  const float down = (box[3] - box[1]) / static_cast<float>(op.side);
  std::fill_n(result, shape[1] * op.side * op.side, op.outside);
  if (const bool sound = across > 1e-6F && down > 1e-6F && across < 1e9F && down < 1e9F; !sound) return;
  std::vector<Cover> columns;
  for (std::int64_t i = 0; i < op.side; ++i) columns.emplace_back(box[0], across, i, shape[3]);
  for (std::int64_t line = 0; line < shape[1] * op.side; ++line) {
    const float* plane = picture + line / op.side * shape[2] * shape[3];
    const Cover row(box[1], down, line % op.side, shape[2]);
    for (const Cover& column : columns) {
      float sum = 0;
      for (int y = row.first; y < row.end; ++y)
        for (int x = column.first; x < column.end; ++x)
          sum += row.share(y) * column.share(x) * (plane[y * shape[3] + x] - op.outside);
      *result++ += sum / (across * down);
    }
  }
}

}  // namespace

std::vector<ValueType> Crops::infer(Types inputs) const {
  require_count(kName, inputs, 2);
  require_real(kName, inputs[0], 4);
  require_real(kName, inputs[1], 3);
  const std::int64_t pictures = inputs[0].shape[0];
  const std::int64_t count = inputs[1].shape[1];
  require_shape(kName, "boxes", inputs[1], {pictures, count, 4});
  if (side < 1) fail<ModelError>("Crops cannot make squares of {} pixels", side);
  return {{DataType::Float32, {pictures * count, inputs[0].shape[1], side, side}}};
}

void Crops::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  for (std::int64_t i = 0; i < outputs[0].shape()[0]; ++i)
    crop(*this, shape, inputs[0].values<float>().data() + i / inputs[1].shape()[1] * shape[1] * shape[2] * shape[3],
         inputs[1].values<float>().data() + i * 4, outputs[0].values<float>().data() + i * shape[1] * side * side);
}

}  // namespace lobula::ops
