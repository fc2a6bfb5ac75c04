#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/options.h"

namespace lobula {

/// Such as "0.1.0".
std::string_view version();

/// Where a model runs.
struct DeviceInfo {
  std::string id;                         ///< "cpu", "cuda:N" or "reference", as ModelOptions::device takes it.
  std::string name;                       ///< For people, such as "cpu (AVX2, 8 threads)".
  Precision precision = Precision::Fp32;  ///< Never Auto.
  std::string reason;                     ///< Why "auto" took this device; "" where it was asked for.
};

/// What this machine offers. Each problem is "", or says what is wrong and how to mend it.
struct Machine {
  struct Gpu {
    std::string name;
    int architecture = 0;  ///< 90 for sm_90.
    std::size_t memory_bytes = 0;
    std::string note;  ///< "" if the NVRTC below serves it; otherwise which does, or what to install.
  };

  std::string cpu;
  std::vector<Gpu> gpus;
  std::string driver_version;  ///< The newest CUDA that the driver runs, such as "13.0".
  std::string driver_problem;
  std::string nvrtc_version;
  std::string nvrtc_path;
  std::string nvrtc_problem;
  std::filesystem::path cache;  ///< Where compiled kernels and tuning are kept.
  DeviceInfo automatic;         ///< What the device "auto" takes.
};

Machine survey_machine();

}  // namespace lobula
