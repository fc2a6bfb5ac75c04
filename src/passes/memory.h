#pragma once

#include <vector>

#include "passes/program.h"

namespace lobula {

/// For each step, the earlier steps that must finish before it starts.
using Dependencies = std::vector<std::vector<int>>;

/// Each step after the one before it.
Dependencies in_sequence(std::size_t steps);
inline Dependencies in_sequence(const Program& program) { return in_sequence(program.steps.size()); }
/// Each step after just those whose results it reads, leaving out what other dependencies imply.
Dependencies by_data_flow(const Program& program);

struct MemoryRules {
  bool reuse = true;
  std::size_t guard_bytes = 0;  ///< Left unused before and after every buffer.
};

/// Gives each buffer its place in one arena, at a multiple of 256 bytes. Two buffers share bytes only if every user
/// of one is an ancestor of every writer of the other. Inputs and outputs keep theirs from run to run.
void plan_memory(Program& program, const Dependencies& dependencies, const MemoryRules& rules);

/// Throws DeviceError if an arena that began as all 0xff has another byte outside the views that steps may write.
void check_guards(const Program& program, std::span<const std::byte> arena);

}  // namespace lobula
