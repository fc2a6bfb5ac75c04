#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace lobula {

/// For Calibration::max_loss.
constexpr float kDefaultMaxLoss = 0.1F;

/// Which layers have which precision, and what that costs. Layers go by the names of the model's nodes.
struct PrecisionReport {
  std::string scales;  ///< Where the INT8 scales come from, for people. "" if there are none.
  std::size_t int8_layers = 0;
  std::optional<double> int8_share;  ///< Of all multiply-adds, from 0 to 1, if the inputs' shapes are known.
  std::vector<std::string> kept;     ///< Left out of INT8 to hold the loss, the most sensitive first.
  std::vector<std::string> fp32;     ///< Those that would overflow FP16.

  /// From 0, for the same results as FP32, to 1, for nothing in common. Not set unless it was measured.
  std::optional<double> loss;
  std::size_t samples = 0;  ///< The pictures or tensors that it was measured on.
  std::size_t objects = 0;  ///< That FP32 finds in them.
  std::size_t objects_lost = 0;
};

}  // namespace lobula
