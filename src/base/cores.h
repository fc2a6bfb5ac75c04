#pragma once

#include <sched.h>

#include <algorithm>
#include <thread>

namespace lobula {

/// The cores in the process's affinity mask.
inline unsigned usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(std::thread::hardware_concurrency(), 1U);  // More cores than the set holds.
}

}  // namespace lobula
