#include "graph/ops/sampling.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

/// One channel of one picture.
struct Plane {
  Plane(const Tensor& pictures, std::int64_t picture, std::int64_t channel)
      : height(static_cast<float>(pictures.shape()[2])),
        width(static_cast<float>(pictures.shape()[3])),
        pitch(pictures.shape()[3]),
        pixels(&pictures.values<float>()[(picture * pictures.shape()[1] + channel) * pictures.shape()[2] * pitch]) {}

  /// The four pixels around a point, each times its weight.
  std::array<float, 4> around(float x, float y) const {
    std::array<float, 4> terms{};
    for (int corner = 0; corner < 4; ++corner) {
      const float column = std::floor(x) + (corner % 2 == 0 ? 0.0F : 1.0F);
      const float row = std::floor(y) + (corner < 2 ? 0.0F : 1.0F);
      const float weight = (1 - std::abs(x - column)) * (1 - std::abs(y - row));
      if (weight > 0 && column >= 0 && column < width && row >= 0 && row < height)
        terms.at(corner) = weight * pixels[static_cast<std::int64_t>(row) * pitch + static_cast<std::int64_t>(column)];
    }
    return terms;
  }

  float height;
  float width;
  std::int64_t pitch;
  const float* pixels;
};

float sum_of(const std::array<float, 4>& terms) { return terms[0] + terms[1] + terms[2] + terms[3]; }

void require_pictures(std::string_view op, const ValueType& input) {
  require_real(op, input, 4);
  if (input.shape[2] == 0 || input.shape[3] == 0)
    fail<ModelError>("{} reads the empty pictures {}", op, to_string(input.shape));
  if (std::max(input.shape[2], input.shape[3]) > limits::kFloatIndices)
    fail<ModelError>("{} reads pictures of {}, over the limit of {} pixels a side", op, to_string(input.shape),
                     limits::kFloatIndices);
}

/// A box's bins along one axis.
struct Bins {
  Bins(const RoiAlign& op, float from, float to, std::int64_t count)
      : start(from),
        size((op.at_least_a_pixel ? std::max(to - from, 1.0F) : to - from) / static_cast<float>(count)),
        samples(static_cast<int>(op.samples > 0 ? static_cast<float>(op.samples)
                                                : std::fmin(std::fmax(std::ceil(size), 0.0F), limits::kRoiSamples))) {}

  float place(std::int64_t bin, int sample) const {
    return start + static_cast<float>(bin) * size +
           (static_cast<float>(sample) + 0.5F) * size / static_cast<float>(samples);
  }

  float start;
  float size;
  int samples;
};

float pool_bin(const RoiAlign& op, const Plane& plane, const Bins& across, const Bins& down, std::int64_t bin) {
  const int count = across.samples * down.samples;
  if (count == 0) return 0;
  float result = op.maximum ? -std::numeric_limits<float>::infinity() : 0;
  for (int i = 0; i < count; ++i) {
    const float x = across.place(bin % op.width, i % across.samples);
    const float y = down.place(bin / op.width, i / across.samples);
    std::array<float, 4> terms{};
    if (x >= -1 && x <= plane.width && y >= -1 && y <= plane.height)
      terms = plane.around(std::clamp(x, 0.0F, plane.width - 1), std::clamp(y, 0.0F, plane.height - 1));
    result = op.maximum ? std::max(result, std::ranges::max(terms)) : result + sum_of(terms);
  }
  return op.maximum ? result : result / static_cast<float>(count);
}

}  // namespace

std::vector<ValueType> Sample::infer(Types inputs) const {
  require_count(kName, inputs, 2);
  require_pictures(kName, inputs[0]);
  require_real(kName, inputs[1], 4);
  const Shape& pictures = inputs[0].shape;
  const Shape& points = inputs[1].shape;
  require_shape(kName, "points", inputs[1], {pictures[0], points[1], points[2], 2});
  return {{DataType::Float32, {pictures[0], pictures[1], points[1], points[2]}}};
}

void Sample::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = outputs[0].shape();
  const std::int64_t count = shape[2] * shape[3];
  float* result = outputs[0].values<float>().data();
  for (std::int64_t n = 0; n < shape[0]; ++n) {
    const auto points = inputs[1].values<float>().subspan(2 * n * count);
    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
      const Plane plane(inputs[0], n, channel);
      for (std::int64_t i = 0; i < count; ++i) *result++ = sum_of(plane.around(points[2 * i], points[2 * i + 1]));
    }
  }
}

std::vector<ValueType> RoiAlign::infer(Types inputs) const {
  require_count(kName, inputs, 3);
  require_pictures(kName, inputs[0]);
  require_real(kName, inputs[1], 2);
  const std::int64_t boxes = inputs[1].shape[0];
  require_shape(kName, "boxes", inputs[1], {boxes, 4});
  require_type(kName, inputs[2], DataType::Int64);
  require_shape(kName, "picture numbers", inputs[2], {boxes});
  if (inputs[0].shape[0] == 0 && boxes > 0) fail<ModelError>("RoiAlign has boxes, but no pictures");
  if (samples > limits::kRoiSamples)
    fail<ModelError>("a sampling ratio of {} is over the limit of {}; export the model with a lower one", samples,
                     limits::kRoiSamples);
  return {{DataType::Float32, {boxes, inputs[0].shape[1], height, width}}};
}

void RoiAlign::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = inputs[0].shape();
  float* result = outputs[0].values<float>().data();
  for (std::int64_t box = 0; box < inputs[1].shape()[0]; ++box) {
    const auto corners = inputs[1].values<float>().subspan(4 * box);
    const Bins across(*this, corners[0], corners[2], width);
    const Bins down(*this, corners[1], corners[3], height);
    const auto picture = std::clamp<std::int64_t>(inputs[2].values<std::int64_t>()[box], 0, shape[0] - 1);
    for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
      const Plane plane(inputs[0], picture, channel);
      for (std::int64_t bin = 0; bin < height * width; ++bin) *result++ = pool_bin(*this, plane, across, down, bin);
    }
  }
}

}  // namespace lobula::ops
