// What kernels may assume of a GPU. Nothing here needs one.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lobula/tensor.h"

namespace lobula::cuda {

/// The limits of a GPU. The defaults are those of an H100 SXM.
struct Target {
  int architecture = 90;  ///< Whose instructions kernels may use: 90 for sm_90.
  int multiprocessors = 132;
  int shared_bytes_per_block = 227 << 10;
  int shared_bytes_per_multiprocessor = 228 << 10;
  int threads_per_multiprocessor = 2048;
  int registers_per_block = 64 << 10;  ///< Every multiprocessor has 65536.
  bool tensor_cores = true;
  bool integrated = false;  ///< It shares the host's memory.

  /// Whether arithmetic on pairs of halves outruns FP32. Elsewhere it is missing, or 64 times slower.
  bool fast_halves() const { return architecture >= 53 && architecture != 61; }
  DataType fastest_precision() const { return fast_halves() ? DataType::Float16 : DataType::Float32; }
  /// Takes on an older architecture's instructions, and its limits where they are tighter.
  Target limited_to(int older) const;
};

constexpr int kOldestArchitecture = 50;

/// Those in the table, from the oldest.
std::vector<int> known_architectures();

/// A common GPU of that architecture. One that is newer than the table gets limits that all recent GPUs meet.
/// Throws InputError for any other that is not in it.
Target target_for(int architecture);

/// The number in "sm_87", and nothing for any other text.
std::optional<int> parse_architecture(std::string_view name);

}  // namespace lobula::cuda
