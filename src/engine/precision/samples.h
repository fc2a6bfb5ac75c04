#pragma once

#include "engine/engine.h"
#include "engine/precision/agreement.h"

namespace lobula {

/// One input of a calibration, with what FP32 makes of it: a picture, or tensors for the bare network.
class Sample {
 public:
  /// Reads a picture or a .npy file, and runs it on an engine in FP32.
  Sample(const std::filesystem::path& file, const Engine& exact);

  /// Runs it on another engine.
  void compare(const Engine& engine, Agreement& agreement) const;
  /// How much FP32 finds in it.
  double weight(const Description& description) const;

 private:
  Result run_picture(const Engine& engine) const;

  std::optional<Picture> picture_;
  Result result_;
  NamedTensors inputs_;
  NamedTensors outputs_;
};

/// Runs the folder's pictures on `exact`, or if it has none its .npy files, and returns those to measure the loss on.
/// Throws InputError if none can be read.
std::vector<Sample> run_folder(const std::filesystem::path& folder, const Engine& exact, const ModelOptions& options);

/// Such as "1 picture" or "3 tensors".
std::string count_samples(std::size_t count, const Description& description);

}  // namespace lobula
