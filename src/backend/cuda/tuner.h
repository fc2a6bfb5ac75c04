#pragma once

#include "backend/cuda/runtime/launch.h"
#include "backend/cuda/schedule.h"

namespace lobula::cuda {

/// A launch for each step. Where an earlier tuning on this kind of GPU has stored a winner, that is taken. For the
/// other steps the cost model picks or, with options.tune, its best few are timed and the winners stored.
std::vector<Launch> select_launches(Device& device, const Schedule& schedule, const CompileOptions& options);

}  // namespace lobula::cuda
