#pragma once

#include <cmath>
#include <limits>

#include "lobula/tensor.h"

namespace lobula {

/// One element of Tensor::cast().
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Range = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Range::max())) return Range::max();
    return value <= static_cast<From>(Range::min()) ? Range::min() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace lobula
