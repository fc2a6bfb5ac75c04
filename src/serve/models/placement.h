#pragma once

#include <string>
#include <vector>

#include "serve/models/settings.h"

namespace lobula::serve {

/// Instances of a model on one device.
struct Placement {
  int gpu = -1;  ///< -1 for the CPU.
  int count = 0;

  /// As ModelOptions::device takes it.
  std::string device() const { return gpu < 0 ? "cpu" : "cuda:" + std::to_string(gpu); }
};

/// Where a model runs. A `device` other than "auto" replaces the devices of its groups, but not their counts.
std::vector<Placement> place_instances(const std::vector<InstanceGroup>& groups, const std::string& device);

/// For the log: what "auto" takes on this machine, and why.
std::string describe_automatic_devices();

}  // namespace lobula::serve
