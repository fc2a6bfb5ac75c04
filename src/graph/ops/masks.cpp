#include "graph/ops/masks.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

/// One object's values on the planes' grid.
std::vector<float> map_of(Inputs inputs, std::span<const float> planes, std::int64_t picture, float number) {
  const Shape& shape = inputs[2].shape();
  const std::int64_t cells = shape[2] * shape[3];
  const std::int64_t candidates = inputs.size() == 4 ? inputs[3].shape()[1] : shape[1];
  const std::int64_t candidate = std::clamp<std::int64_t>(std::llround(number), 0, candidates - 1);
  const auto own = [&](std::int64_t plane) { return planes.subspan((picture * shape[1] + plane) * cells, cells); };
  std::vector<float> map(cells);
  if (inputs.size() == 3) {
    std::ranges::transform(own(candidate), map.begin(), [](float value) { return value - 0.5F; });
    return map;
  }
  const auto coefficients = inputs[3].values<float>().subspan((picture * candidates + candidate) * shape[1]);
  for (std::int64_t plane = 0; plane < shape[1]; ++plane)
    for (std::int64_t cell = 0; cell < cells; ++cell) map[cell] += coefficients[plane] * own(plane)[cell];
  return map;
}

float sample(std::span<const float> map, std::int64_t columns, float x, float y) {
  const auto between = [](float position, std::int64_t size, const auto& value) {
    const auto before = static_cast<std::int64_t>(position);
    const float first = value(before);
    return first + (value(std::min(before + 1, size - 1)) - first) * (position - static_cast<float>(before));
  };
  return between(y, std::ssize(map) / columns, [&](std::int64_t row) {
    return between(x, columns, [&](std::int64_t column) { return map[row * columns + column]; });
  });
}

}  // namespace

int MaskFrame::Axis::pixel_from(float coordinate) const {
  const float first = std::ceil((coordinate - static_cast<float>(offset)) / ratio - 0.5F);
  return std::min(static_cast<int>(std::fmin(std::fmax(first, 0.0F), static_cast<float>(pixels))), pixels);
}

float MaskFrame::Axis::cell_at(int pixel, std::int64_t cells, std::int64_t input) const {
  const float step = static_cast<float>(resized) / static_cast<float>(pixels);
  const float centre = std::fma(static_cast<float>(pixel) + 0.5F, step, static_cast<float>(offset));
  const float cell = std::fma(centre, static_cast<float>(cells) / static_cast<float>(input), -0.5F);
  return std::clamp(cell, 0.0F, static_cast<float>(cells - 1));
}

MaskRectangle::MaskRectangle(const MaskFrame& frame, float x1, float y1, float x2, float y2)
    : left(frame.across.pixel_from(x1)),
      top(frame.down.pixel_from(y1)),
      width(std::max(frame.across.pixel_from(x2) - left, 0)),
      height(std::max(frame.down.pixel_from(y2) - top, 0)) {}

std::vector<ValueType> Masks::infer(Types inputs) const {
  if (inputs.size() != 3 && inputs.size() != 4) fail<ModelError>("Masks takes 3 or 4 inputs, not {}", inputs.size());
  require_real(kName, inputs[0], 3);
  const Shape& kept = inputs[0].shape;
  if (kept[1] < 1 || kept[1] > limits::kMostDetections || kept[2] <= kCandidateField)
    fail<ModelError>("Masks takes the rows of 1 to {} objects as Nms gives them, not {}", limits::kMostDetections,
                     to_string(kept));
  require_type(kName, inputs[1], DataType::Int32);
  require_shape(kName, "frames", inputs[1], {kept[0], kFrameWords});
  const Shape& planes = inputs[2].shape;
  if ((inputs[2].type != DataType::Float32 && inputs[2].type != DataType::UInt8) || planes.size() != 4 ||
      planes[0] != kept[0] || element_count(planes) == 0)
    fail<ModelError>("Masks takes planes of float32 or uint8 and of shape {}xPxHxW, not {} of shape {}", kept[0],
                     to_string(inputs[2].type), to_string(planes));
  if (inputs.size() == 4) {
    require_type(kName, inputs[2], DataType::Float32);
    require_real(kName, inputs[3], 3);
    require_shape(kName, "coefficients", inputs[3],
                  {kept[0], std::max<std::int64_t>(inputs[3].shape[1], 1), planes[1]});
  }
  if (width < 1 || height < 1 || capacity < 1)
    fail<ModelError>("Masks cannot make {} words from an input of {}x{}", capacity, width, height);
  return {{DataType::Int32, {kept[0], 4 * kept[1] + capacity}}};
}

void Masks::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& kept = inputs[0].shape();
  const Shape& grid = inputs[2].shape();
  const Tensor planes = inputs[2].cast(DataType::Float32);
  for (std::int64_t n = 0; n < kept[0]; ++n) {
    MaskFrame frame;
    std::memcpy(static_cast<void*>(&frame), &inputs[1].values<std::int32_t>()[n * kFrameWords], sizeof frame);
    std::int32_t* out = &outputs[0].values<std::int32_t>()[n * (4 * kept[1] + capacity)];
    std::int64_t place = -frame.page * capacity;  // Of the next word, from the start of the page.
    for (std::int64_t object = 0; object < kept[1]; ++object) {
      const float* row = &inputs[0].values<float>()[(n * kept[1] + object) * kept[2]];
      const MaskRectangle area(frame, row[0], row[1], row[2], row[3]);
      std::ranges::copy(std::array{area.left, area.top, area.width, area.height}, out + 4 * object);
      if (area.words() == 0) continue;
      const std::vector<float> map = map_of(inputs, planes.values<float>(), n, row[kCandidateField]);
      for (int first = 0; first < area.width; first += MaskRectangle::kWordBits) {
        for (int y = area.top; y < area.top + area.height; ++y, ++place) {
          if (place < 0 || place >= capacity) continue;
          std::uint32_t word = 0;
          for (int bit = 0; bit < std::min(MaskRectangle::kWordBits, area.width - first); ++bit)
            if (sample(map, grid[3], frame.across.cell_at(area.left + first + bit, grid[3], width),
                       frame.down.cell_at(y, grid[2], height)) > 0)
              word |= 1U << bit;
          out[4 * kept[1] + place] = static_cast<std::int32_t>(word);
        }
      }
    }
  }
}

}  // namespace lobula::ops
