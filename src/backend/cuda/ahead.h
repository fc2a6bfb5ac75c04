// Compiling for a GPU that need not be in this machine.
#pragma once

#include "backend/backend.h"
#include "backend/cuda/kernel.h"

namespace lobula::cuda {

struct CompiledKernel {
  std::string source;
  std::string binary;  ///< A cubin, or PTX from an NVRTC before 11.1.
};

/// The kernels that the cost model picks for the graph on such a GPU, each once. They go into the cache as well.
/// Throws DeviceError if no installed NVRTC compiles for the architecture, or if a kernel does not fit its limits.
std::vector<CompiledKernel> compile_ahead(Graph graph, const Target& target, const CompileOptions& options);

/// Throws DeviceError if a block of the kernel needs more than the target has.
void require_fit(const Kernel& kernel, const std::string& binary, const Target& target);

}  // namespace lobula::cuda
