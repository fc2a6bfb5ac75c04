#pragma once

#include <array>
#include <cstdint>

namespace lobula::ops {

/// How a filter slides over a picture. Each pair is (vertical, horizontal).
struct Window {
  using Pair = std::array<std::int64_t, 2>;
  Pair size{1, 1};
  Pair stride{1, 1};
  Pair dilation{1, 1};
  Pair pad_before{0, 0};
  Pair pad_after{0, 0};

  bool operator==(const Window&) const = default;
  /// The positions along an axis (0 or 1) of `input` pixels. Throws ModelError if the window is unsound or too large.
  std::int64_t output_size(int axis, std::int64_t input, bool ceil_mode = false) const;
};

}  // namespace lobula::ops
