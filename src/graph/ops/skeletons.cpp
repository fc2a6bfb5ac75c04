#include "graph/ops/skeletons.h"

#include <array>
#include <cmath>

#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

constexpr int kZoom = kSkeletonZoom;

/// The four coarse pixels on one axis behind a fine one.
struct Taps {
  Taps(int fine, int size) {
    const float position = (static_cast<float>(fine) + 0.5F) / kZoom - 0.5F;
    const int below = std::clamp(static_cast<int>(std::floor(position)), 0, size - 1);
    const float t = position - static_cast<float>(below);
    for (int i = 0; i < 4; ++i) at.at(i) = std::clamp(below - 1 + i, 0, size - 1);
    weights = {((-0.5F * t + 1) * t - 0.5F) * t, (1.5F * t - 2.5F) * t * t + 1, ((-1.5F * t + 2) * t + 0.5F) * t,
               (0.5F * t - 0.5F) * t * t};
  }

  std::array<int, 4> at{};
  std::array<float, 4> weights{};
};

/// Reads maps of one size at fine pixels.
class Zoom {
 public:
  explicit Zoom(const Shape& shape) : height(static_cast<int>(shape[2])), width(static_cast<int>(shape[3])) {
    for (int y = 0; y < height * kZoom; ++y) rows_.emplace_back(y, height);
    for (int x = 0; x < width * kZoom; ++x) columns_.emplace_back(x, width);
  }

  /// With a margin of 1, whether the pixel is off the border.
  bool holds(int y, int x, int margin = 0) const {
    return y >= margin && x >= margin && y < height * kZoom - margin && x < width * kZoom - margin;
  }

  float at(const float* map, int y, int x) const {
    const Taps& row = rows_[std::clamp(y, 0, height * kZoom - 1)];
    const Taps& column = columns_[std::clamp(x, 0, width * kZoom - 1)];
    float sum = 0;
    for (int i = 0; i < 4; ++i) {
      float line = 0;
      for (int j = 0; j < 4; ++j) line += column.weights[j] * map[row.at[i] * width + column.at[j]];
      sum += row.weights[i] * line;
    }
    return sum;
  }

  const int height;
  const int width;

 private:
  std::vector<Taps> rows_;
  std::vector<Taps> columns_;
};

/// The weights' magnitudes add up to less than 2, so most coarse pixels need no closer look.
bool may_pass(const Zoom& zoom, const float* map, int row, int column, float threshold) {
  for (int y = std::max(row - 2, 0); y <= std::min(row + 2, zoom.height - 1); ++y)
    for (int x = std::max(column - 2, 0); x <= std::min(column + 2, zoom.width - 1); ++x)
      if (2 * std::abs(map[y * zoom.width + x]) > threshold) return true;
  return false;
}

void find_peak(const Zoom& zoom, const float* map, int top, int left, float threshold, float* row) {
  constexpr int kSide = kZoom + 2;
  std::array<float, static_cast<std::size_t>(kSide) * kSide> tile{};
  for (int i = 0; i < kSide * kSide; ++i) tile[i] = zoom.at(map, top - 1 + i / kSide, left - 1 + i % kSide);
  int best = -1;
  for (int i = 0; i < kZoom * kZoom; ++i) {
    const float* pixel = &tile[(i / kZoom + 1) * kSide + i % kZoom + 1];
    const auto stands_out = [&](int step) { return *pixel > pixel[-step] && *pixel >= pixel[step]; };
    if (*pixel > threshold && zoom.holds(top + i / kZoom, left + i % kZoom, 1) &&
        std::ranges::all_of(std::array{1, kSide - 1, kSide, kSide + 1}, stands_out)) {
      best = i;
      threshold = *pixel;
    }
  }
  if (best < 0) return;

  const int y = top + best / kZoom;
  const int x = left + best % kZoom;
  float total = 0;
  float across = 0;
  float down = 0;
  for (int dy = -3; dy <= 3; ++dy) {
    for (int dx = -3; dx <= 3; ++dx) {
      const float value = zoom.holds(y + dy, x + dx) ? std::max(zoom.at(map, y + dy, x + dx), 0.0F) : 0;
      total += value;
      across += value * static_cast<float>(dx);
      down += value * static_cast<float>(dy);
    }
  }
  row[0] = row[2] = static_cast<float>(x) + 0.5F + across / total;
  row[1] = row[3] = static_cast<float>(y) + 0.5F + down / total;
  row[4] = threshold;
}

float score_link(const Zoom& zoom, const float* field, const float* from, const float* to, float threshold) {
  const float dx = to[0] - from[0];
  const float dy = to[1] - from[1];
  const float length = std::sqrt(dx * dx + dy * dy);
  if (const bool apart = length > 1e-6F && length < 1e6F; !apart) return 0;
  const int places = std::clamp<int>(std::lround(std::sqrt(5 * std::max(std::abs(dx), std::abs(dy)))), 5, 25);
  const auto pixel = [&](float start, float distance, int i) {
    return static_cast<int>(
        std::clamp(start + distance * static_cast<float>(i) / static_cast<float>(places), 0.F, 1e6F));
  };
  float sum = 0;
  int passed = 0;
  for (int i = 0; i < places; ++i) {
    const int x = pixel(from[0], dx, i);
    const int y = pixel(from[1], dy, i);
    const float along = (zoom.at(field, y, x) * dx + zoom.at(field + zoom.height * zoom.width, y, x) * dy) / length;
    sum += along > threshold ? along : 0;
    passed += along > threshold ? 1 : 0;
  }
  if (20 * passed > 19 * places) return sum / static_cast<float>(passed);
  return 150 * length < kZoom * std::sqrt(static_cast<float>(zoom.height * zoom.width)) ? threshold : 0;
}

}  // namespace

std::vector<ValueType> Peaks::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  require_real(kName, inputs[0], 4);
  const Shape& shape = inputs[0].shape;
  return {{DataType::Float32, {shape[0] * shape[1], shape[2] * shape[3], 6}}};
}

void Peaks::evaluate(Inputs inputs, Outputs outputs) const {
  const Zoom zoom(inputs[0].shape());
  float* row = outputs[0].values<float>().data();
  for (std::int64_t plane = 0; plane < outputs[0].shape()[0]; ++plane) {
    const float* map = inputs[0].values<float>().data() + plane * zoom.height * zoom.width;
    for (int y = 0; y < zoom.height; ++y)
      for (int x = 0; x < zoom.width; ++x, row += 6)
        if (may_pass(zoom, map, y, x, threshold)) find_peak(zoom, map, y * kZoom, x * kZoom, threshold, row);
  }
}

std::vector<ValueType> Limbs::infer(Types inputs) const {
  require_count(kName, inputs, 2);
  require_real(kName, inputs[0], 4);
  require_real(kName, inputs[1], 4);
  const Shape& fields = inputs[0].shape;
  const Shape& peaks = inputs[1].shape;
  const auto fits = [&](const Limb& limb) {
    return std::min({limb.from, limb.to, limb.field}) >= 0 && std::max(limb.from, limb.to) < peaks[1] &&
           limb.field + 1 < fields[1];
  };
  if (fields[0] != peaks[0] || peaks[3] < 5 || element_count(fields) == 0 || !std::ranges::all_of(limbs, fits))
    fail<ModelError>("{} limbs do not fit fields of shape {} and peaks of shape {}", limbs.size(), to_string(fields),
                     to_string(peaks));
  return {{DataType::Float32, {peaks[0], std::ssize(limbs), peaks[2], peaks[2]}}};
}

void Limbs::evaluate(Inputs inputs, Outputs outputs) const {
  const Zoom zoom(inputs[0].shape());
  const Shape& shape = inputs[1].shape();
  const float* fields = inputs[0].values<float>().data();
  const float* peaks = inputs[1].values<float>().data();
  float* scores = outputs[0].values<float>().data();
  for (std::int64_t n = 0; n < shape[0]; ++n) {
    const auto peak = [&](int part, std::int64_t i) {
      return peaks + ((n * shape[1] + part) * shape[2] + i) * shape[3];
    };
    for (const Limb& limb : limbs) {
      const float* field = fields + (n * inputs[0].shape()[1] + limb.field) * zoom.height * zoom.width;
      for (std::int64_t a = 0; a < shape[2]; ++a, scores += shape[2])
        for (std::int64_t b = 0; b < shape[2] && peak(limb.from, a)[4] > 0; ++b)
          if (peak(limb.to, b)[4] > 0)
            scores[b] = score_link(zoom, field, peak(limb.from, a), peak(limb.to, b), threshold);
    }
  }
}

}  // namespace lobula::ops
