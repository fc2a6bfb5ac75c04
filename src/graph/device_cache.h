#pragma once

#include <map>
#include <string>

namespace lobula {

/// What an engine file holds for particular GPUs. Each key is a hash of all that its value depends on, so an entry
/// that no longer applies is never found, and what it stood for is made again.
struct DeviceCache {
  using Entries = std::map<std::string, std::string>;

  std::map<std::string, Entries> tuning;  ///< Each step's winning tactic, by the GPU's name.
  std::map<int, Entries> kernels;         ///< Compiled code, by architecture: 90 for sm_90.
  std::map<int, int> multiprocessors;     ///< Of the GPU that each architecture's kernels were chosen for.
};

}  // namespace lobula
