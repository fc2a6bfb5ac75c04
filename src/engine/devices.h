#pragma once

#include <memory>

#include "backend/backend.h"
#include "graph/network.h"
#include "lobula/machine.h"

namespace lobula {

struct Device {
  std::unique_ptr<Backend> backend;
  DeviceInfo info;
};

/// The GPU's number in "cuda" or "cuda:N", with or without a limit such as "@sm_53", and nothing for any other text.
std::optional<int> gpu_index(std::string_view device);

/// Opens the device that valid options name. Throws DeviceError if it is missing, or lacks the precision.
Device open_device(const ModelOptions& options);

/// The metadata in which an engine file keeps the precision that it was built for.
constexpr const char* kPrecisionKey = "lobula.precision";
bool is_built_for(const Network& network, Precision precision);

/// Takes that precision if the options leave the choice open, and the device has it.
Device with_built_precision(Device device, const Network& network, const ModelOptions& options);

}  // namespace lobula
