// Kernels from the source that a program registered with its operator.
#pragma once

#include "backend/cuda/tactics/tactics.h"

namespace lobula::cuda {

/// The one kernel of a registered operator, or else tactics_for().
std::vector<Tactic> ways_to_run(const Job& job);

/// Whether a kernel's source holds a program's own, so that a fault in it is not Lobula's.
bool is_custom_source(std::string_view source);

}  // namespace lobula::cuda
