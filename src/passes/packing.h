// Which operands must be packed, in the sense of LayoutRules.
#pragma once

#include <optional>

#include "passes/lower.h"

namespace lobula {

/// The axis along which an input of the operator must be packed, if it must. `first_shape` is that of input 0.
std::optional<int> packed_input_axis(const Op& op, const Shape& first_shape, std::size_t input);
std::optional<int> packed_output_axis(const Op& op);

/// The type in which the operator's packed operands are stored, if they are real.
DataType packed_real_type(const Op& op, const LayoutRules& rules);
/// In elements.
std::int64_t alignment_of(DataType type, const LayoutRules& rules);

/// Whether the view will do as a packed operand of the operator.
bool is_packed(const View& view, int axis, const Op& op, const LayoutRules& rules);
/// Whether every operand that must be packed is.
bool obeys(const Step& step, const LayoutRules& rules);
/// Gives the size-1 axes of packed operands the strides that they would have if they were longer.
void settle_unit_strides(Step& step, const LayoutRules& rules);

/// Where a copy reads a whole buffer, moves that buffer to the copy's target and drops the copy, if the rules allow.
/// `elements` has each buffer's count, or -1 for one that must stay. This is what makes Concat free.
void elide_copies(Program& program, const std::vector<std::int64_t>& elements, const LayoutRules& rules);

}  // namespace lobula
