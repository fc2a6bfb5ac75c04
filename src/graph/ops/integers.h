#pragma once

#include "graph/ops/function.h"

namespace lobula::ops {

/// The definition on integers of a function of one or two operands, in unsigned arithmetic, where overflow wraps round.
std::uint64_t apply_to_integers(Function function, std::int64_t x, std::int64_t y);

}  // namespace lobula::ops
