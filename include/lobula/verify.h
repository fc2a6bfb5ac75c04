// Checks a device and a precision against the reference back end, whose plain loops define every operator.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "lobula/model.h"

namespace lobula {

/// Without pictures, the bare network runs: on `tensors`, or else on seeded random ones.
struct VerifyOptions {
  std::vector<PictureView> pictures;
  NamedTensors tensors;
  RunOptions run;
  std::optional<double> tolerance;  ///< For Verification::Layer::error. By default it follows the precision.
};

/// Throws InputError for options that no model could take.
void validate(const VerifyOptions& options);

struct Verification {
  /// One tensor, on the device and on the reference.
  struct Layer {
    std::string name;  ///< Of the model's node that starts the layer, or of an output.
    std::string last;  ///< Of the last element-wise node that follows it, such as an activation; "" if none does.
    Shape shape;
    /// The root mean square of the differences, over that of the reference. Infinite if only one side is finite.
    double error = 0;
    double largest_difference = 0;
    double largest_value = 0;  ///< On the reference, in magnitude.
    bool drifts = false;
  };
  /// The results for one picture. Each difference is the largest among the objects that both sides found.
  struct Agreement {
    std::size_t matched = 0;
    std::size_t borderline = 0;  ///< Found by one side only, but within the tolerance of a threshold.
    std::size_t missing = 0;     ///< Found by the reference only.
    std::size_t extra = 0;       ///< Found by the device only.
    double pixels = 0;           ///< Between boxes' sides, and between keypoints.
    double score = 0;            ///< Between scores, or opacities.
    double overlap = 1;          ///< The least IoU of two masks, or the share of a class map that agrees.
    bool agrees = true;
  };
  struct Tolerances {
    double layer = 0;
    double pixels = 0;  ///< Of the network's input. They are multiplied by as much as a picture is shrunk.
    double score = 0;
    double overlap = 0;
  };

  DeviceInfo device;
  Tolerances tolerances;
  std::vector<Agreement> pictures;
  std::vector<Layer> outputs;  ///< Of the bare network, if there are no pictures.
  /// In the order of running, for the first picture that disagrees, or else for the first.
  std::vector<Layer> layers;
  std::size_t layers_picture = 0;
  /// The first node, such as a TopK or an NMS, that picks other candidates or another order than on the reference, as
  /// near ties may; "" if none does. The layers that depend on such picks are then left out.
  std::string other_choice;
  std::optional<std::size_t> first_drift;  ///< Its place in `layers`.
  bool passed = false;                     ///< The results agree, and no layer drifts.
};

/// The reference takes seconds for each picture.
Verification verify(const std::string& source, const ModelOptions& model = {}, const VerifyOptions& options = {});

}  // namespace lobula
