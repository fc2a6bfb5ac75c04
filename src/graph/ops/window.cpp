#include "graph/ops/window.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/limits.h"

namespace lobula::ops {

std::int64_t Window::output_size(int axis, std::int64_t input, bool ceil_mode) const {
  const auto require = [&](std::string_view name, const Pair& pair, std::int64_t least) {
    if (pair.at(axis) < least || pair.at(axis) > limits::kWindowPixels)
      fail<ModelError>("a window's {} is {}, but must be from {} to {}", name, pair.at(axis), least,
                       limits::kWindowPixels);
  };
  require("size", size, 1);
  require("stride", stride, 1);
  require("dilation", dilation, 1);
  require("padding", pad_before, 0);
  require("padding", pad_after, 0);

  const std::int64_t extent = (size[axis] - 1) * dilation[axis] + 1;
  const std::int64_t padded = input + pad_before[axis] + pad_after[axis];
  const std::int64_t overhang = ceil_mode ? stride[axis] - 1 : 0;
  if (input < 1 || extent > padded + overhang)
    fail<ModelError>("a window of {} pixels does not fit in {} (padded to {}); use a larger input size", extent, input,
                     padded);
  const std::int64_t positions = (padded + overhang - extent) / stride[axis] + 1;
  // Rounding up never adds a window that starts past the picture.
  return ceil_mode ? std::min(positions, ceil_div(input + pad_before[axis], stride[axis])) : positions;
}

}  // namespace lobula::ops
