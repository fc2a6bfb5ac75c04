// How far a device's tensors and results are from the reference's.
#pragma once

#include "lobula/verify.h"

namespace lobula {

/// Fills in all but the names. Tensors of different shapes are infinitely far apart.
Verification::Layer compare_tensors(const Tensor& device, const Tensor& reference, double tolerance);

/// What decided which objects a picture's results hold.
struct Selection {
  float conf = 0;
  float iou = 0;
  double shrinking = 1;  ///< The picture's pixels for each one of the network's input, if that is more than 1.
};

Verification::Agreement compare_results(const Result& device, const Result& reference, const Selection& selection,
                                        const Verification::Tolerances& tolerances);

}  // namespace lobula
