// What a tactic hands to the runtime: a kernel's source, and how to launch it. Making one needs no GPU.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backend/cuda/target.h"
#include "passes/program.h"

namespace lobula::cuda {

/// Makes a tensor for the kernel to read, such as weights in its own order. It runs only if the kernel is used.
using Packer = std::function<Tensor()>;

/// How the copy engine reads a view of halves or bytes. Axes run from the innermost.
struct TensorMap {
  View view;
  Shape sizes;
  Strides strides;         ///< In bytes, of all axes but the first.
  std::vector<int> box;    ///< For im2col, channels and pixels. The first, in bytes, is also the swizzle's width.
  std::vector<int> steps;  ///< Every how many elements one is taken.
  /// For im2col: how far the windows' corners reach before the first pixel (x, y) and past the last (x, y).
  std::optional<std::array<int, 4>> corners;
};

/// Each but a TensorMap is passed as an address, std::monostate as null. The kernel's last parameter may be a struct
/// of addresses, which takes all the arguments that remain.
using Argument = std::variant<std::monostate, View, Packer, TensorMap>;

struct Kernel {
  std::string entry;
  std::string source;
  std::string tactic;  ///< Tells it from the step's other kernels, in profiles and in stored tuning results.
  std::vector<Argument> arguments;
  std::int64_t blocks = 1;
  int threads = 0;
  std::int64_t shared_bytes = 0;  ///< Dynamic shared memory.
  /// If not 0, blocks loop over the work: only as many start as fit the GPU at once, in a multiple of this.
  std::int64_t persistent_unit = 0;
  std::string_view stored_code;  ///< If not empty, the source as a trusted engine file holds it compiled.
};

}  // namespace lobula::cuda
