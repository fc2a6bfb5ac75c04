// All that is decided before a GPU is touched.
#pragma once

#include "backend/backend.h"
#include "backend/cuda/kernel.h"
#include "passes/memory.h"

namespace lobula::cuda {

struct Schedule {
  Program program;
  Dependencies dependencies;
};

/// Optimises and lowers the graph for a GPU, and plans its memory.
Schedule schedule(Graph graph, const Target& target, const CompileOptions& options);

/// For each step, the cost model's choice, or that of a tactic seed.
std::vector<Kernel> choose_kernels(const Program& program, const Target& target, unsigned tactic_seed = 0);

}  // namespace lobula::cuda
