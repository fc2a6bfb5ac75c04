#include "graph/ops/letterbox.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/fail.h"

namespace lobula::ops {
namespace {

constexpr float kOne = 2048;  // Weights are fixed-point numbers with 11 fraction bits.

using Taps = Resizing::Taps;

/// Where a position falls outside the source, OpenCV gives the edge column all the weight, but lets rows keep their
/// two weights and reads the edge row twice. The two differ in their rounding.
enum class Edge : std::uint8_t { OneWeight, TwoWeights };

std::vector<Taps> taps_along(int source_size, int resized_size, Edge edge) {
  const double step = 1 / (static_cast<double>(resized_size) / source_size);
  std::vector<Taps> taps;
  for (int i = 0; i < resized_size; ++i) {
    const auto position = static_cast<float>((i + 0.5) * step - 0.5);
    const auto first = static_cast<int>(std::floor(position));
    const bool outside = first < 0 || first >= source_size - 1;
    const float fraction = outside && edge == Edge::OneWeight ? 0 : position - static_cast<float>(first);
    taps.push_back({std::clamp(first, 0, source_size - 1), std::clamp(first + 1, 0, source_size - 1),
                    static_cast<int>(std::lrint((1 - fraction) * kOne)),
                    static_cast<int>(std::lrint(fraction * kOne))});
  }
  return taps;
}

int blend(int colour, const Frame& frame, const Taps& row, const Taps& column) {
  const auto along_row = [&](std::int64_t y) {
    return frame.rgb(column.first, y).at(colour) * column.first_weight +
           frame.rgb(column.second, y).at(colour) * column.second_weight;
  };
  // OpenCV drops low bits at each stage so that the products fit 16-bit lanes.
  const int upper = row.first_weight * (along_row(row.first) >> 4) >> 16;
  const int lower = row.second_weight * (along_row(row.second) >> 4) >> 16;
  return (upper + lower + 2) >> 2;
}

void check(const Frame& frame, const Letterbox& box) {
  if (frame.pixels == 0 || frame.width <= 0 || frame.height <= 0)
    fail<InputError>("a {}x{} picture has no pixels to resize", frame.width, frame.height);
  if (frame.left < 0 || frame.top < 0 || frame.resized_width > box.width - frame.left ||
      frame.resized_height > box.height - frame.top)
    fail<InputError>("a {}x{} rectangle at {},{} does not lie within the network's {}x{} input", frame.resized_width,
                     frame.resized_height, frame.left, frame.top, box.width, box.height);
}

void fill_slot(const Letterbox& box, const Frame& frame, std::span<float> slot) {
  const auto [columns, rows] = box.resizing(frame);
  const std::int64_t area = box.width * box.height;
  for (int c = 0; c < 3; ++c) {
    const auto scaled = [&](int byte) { return (static_cast<float>(byte) - box.mean.at(c)) * box.scale.at(c); };
    const std::span<float> plane = slot.subspan(c * area, area);
    std::ranges::fill(plane, scaled(box.fill));
    const int colour = box.bgr ? 2 - c : c;
    for (std::int64_t y = 0; y < std::ssize(rows); ++y)
      for (std::int64_t x = 0; x < std::ssize(columns); ++x)
        plane[(frame.top + y) * box.width + frame.left + x] = scaled(blend(colour, frame, rows[y], columns[x]));
  }
}

}  // namespace

Resizing Letterbox::resizing(const Frame& frame) const {
  if (frame.resized_width <= 0 || frame.resized_height <= 0) return {};
  check(frame, *this);
  return {taps_along(frame.width, frame.resized_width, Edge::OneWeight),
          taps_along(frame.height, frame.resized_height, Edge::TwoWeights)};
}

std::vector<ValueType> Letterbox::infer(Types inputs) const {
  if (inputs.size() != 1 || inputs[0].type != DataType::UInt8 || inputs[0].shape.size() != 2 ||
      inputs[0].shape[1] != sizeof(Frame))
    fail<ModelError>("Letterbox takes one uint8 table of shape Nx{}", sizeof(Frame));
  if (width <= 0 || height <= 0) fail<ModelError>("Letterbox cannot make a {}x{} picture", width, height);
  return {{DataType::Float32, {inputs[0].shape[0], 3, height, width}}};
}

void Letterbox::evaluate(Inputs inputs, Outputs outputs) const {
  const std::int64_t slot_size = 3 * width * height;
  for (std::int64_t n = 0; n < inputs[0].shape()[0]; ++n) {
    Frame frame;
    std::memcpy(&frame, inputs[0].bytes().data() + n * sizeof(Frame), sizeof(Frame));
    fill_slot(*this, frame, outputs[0].values<float>().subspan(n * slot_size, slot_size));
  }
}

}  // namespace lobula::ops
