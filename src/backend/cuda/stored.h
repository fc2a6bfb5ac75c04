// Tuning and kernels on their way into and out of an engine file.
#pragma once

#include "backend/backend.h"
#include "backend/cuda/kernel.h"

namespace lobula::cuda {

/// From the engine file, else from the cache on disk, else "".
std::string read_tuning(const std::string& gpu, const std::string& key, const CompileOptions& options);
void write_tuning(const std::string& gpu, const std::string& key, const std::string& result,
                  const CompileOptions& options);

/// The count of multiprocessors steers the choice of kernels, though any count runs them. To arrive at the kernels of
/// a trusted engine file, a GPU plans with the count that they were chosen for.
Target planning_target(Target target, const CompileOptions& options);

/// Gives each step's kernel its code from a trusted engine file. Where the file holds another of the step's tactics,
/// having been tuned elsewhere or not at all, the step takes that one.
void use_trusted_kernels(const Program& program, const Target& target, const CompileOptions& options,
                         std::vector<Kernel>& kernels);

/// Compiles the kernels into options.record, if there is one.
void record_kernels(std::span<const Kernel> kernels, const Target& target, const CompileOptions& options);

/// Compiles the graph's kernels for a GPU that need not be here. Throws as compile_ahead() does.
void record_ahead(Graph graph, Target target, const CompileOptions& options, DeviceCache& cache);

}  // namespace lobula::cuda
