#pragma once

#include "graph/op.h"
#include "graph/ops/window.h"

namespace lobula::ops {

/// Over [n, channels, h, w]. Max also takes Int8.
struct Pool {
  enum class Kind : std::uint8_t {
    Max,
    Average,        ///< Of the window's pixels inside the picture.
    PaddedAverage,  ///< Of those inside the picture and its padding, which is zero.
  };

  static constexpr std::string_view kName = "Pool";
  Kind kind = Kind::Max;
  Window window;
  bool ceil_mode = false;
  bool keeps_fp32 = false;  ///< As for Conv.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
