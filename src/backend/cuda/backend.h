#pragma once

#include "backend/backend.h"

namespace lobula::cuda {

/// Throws DeviceError, saying what is missing and how to get it, without a driver, that GPU or NVRTC.
/// With a `limit` such as 53, the GPU runs that older architecture's kernels, within its limits.
/// Unless it `needs_compiler`, NVRTC is looked for only when a kernel turns out to be missing.
std::unique_ptr<Backend> open_backend(int device_index = 0, int limit = 0, bool needs_compiler = true);

/// What this machine has for CUDA. Each problem is "" or says what is wrong and how to mend it.
struct Survey {
  struct Gpu {
    std::string name;
    int architecture = 0;  ///< 90 for sm_90.
    std::size_t memory_bytes = 0;
    std::string note;  ///< "" if the NVRTC below serves it; otherwise which does, or what to install.
  };

  std::string driver_version;  ///< The newest CUDA that the driver runs, such as "13.0".
  std::string driver_problem;
  std::string nvrtc_version;
  std::string nvrtc_path;
  std::string nvrtc_problem;
  std::vector<Gpu> gpus;
};

Survey survey();

/// How many kernels this process has asked for that it did not hold already, be they compiled or read from the cache.
std::size_t kernels_loaded();

}  // namespace lobula::cuda
