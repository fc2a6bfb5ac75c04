// Passes on a program that spare its steps trips to memory.
#pragma once

#include <functional>

#include "passes/program.h"

namespace lobula {

/// Joins a step to the one that makes its first input, wherever `accepts(chain, first, second)` agrees. It is asked of
///   - convolutions and pools that alone read a convolution's result, which then is never stored;
///   - a max pool of a max pool with the same window, where both keep the picture's size and their outputs.
void form_chains(Program& program, const std::function<bool(const Step&, const Step&, const Step&)>& accepts);

/// Has each convolution of pictures larger than `cache_bytes` begin where their writer ended, which is still cached.
void alternate_directions(Program& program, std::size_t cache_bytes);

}  // namespace lobula
