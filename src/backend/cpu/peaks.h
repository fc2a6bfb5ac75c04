#pragma once

#include "backend/backend.h"
#include "backend/cpu/simd/routines.h"
#include "backend/cpu/thread_pool.h"

namespace lobula::cpu {

/// Takes some tenths of a second, on all of the pool's threads.
Peaks measure_peaks(const Routines& routines, ThreadPool& pool);

}  // namespace lobula::cpu
