#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lobula/machine.h"
#include "lobula/options.h"
#include "lobula/precision.h"

namespace lobula {

struct BuildOptions {
  /// The batch sizes to compile and tune for. Any other still runs, and is compiled on first use.
  std::vector<int> batches{1};
  /// Architectures to compile for besides the device's own, such as "sm_53". This needs NVRTC, but no GPU.
  std::vector<std::string> targets;
};

/// Throws InputError for options that no model could take.
void validate(const BuildOptions& options);

/// What build() wrote.
struct BuildReport {
  struct Kernels {
    std::string target;  ///< Such as "sm_90".
    std::size_t count = 0;
    std::size_t bytes = 0;
  };
  struct Tuning {
    std::string gpu;
    std::size_t steps = 0;
  };

  std::uint64_t bytes = 0;
  DeviceInfo device;  ///< Where the model was compiled.
  std::vector<Kernels> kernels;
  std::vector<Tuning> tuning;
  PrecisionReport precisions;
};

/// Writes an engine file, whole or not at all, which Model opens on any device with no other file and no options.
/// If `source` is an engine file too, its tuning is kept, and with ModelOptions::trust_kernels its kernels.
BuildReport build(const std::string& source, const std::filesystem::path& output, const ModelOptions& model = {},
                  const BuildOptions& options = {});

}  // namespace lobula
