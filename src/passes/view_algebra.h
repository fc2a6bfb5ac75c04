// What re-indexing does to a view's offset and strides.
#pragma once

#include <optional>

#include "passes/program.h"

namespace lobula {

/// Empty if no strides describe the result.
std::optional<View> reshaped(const View& view, const Shape& shape);
View transposed(const View& view, const std::vector<int>& order);
View sliced(const View& view, int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1);
View expanded(const View& view, const Shape& shape);

/// Where `view` would be if the elements of `from`, a view of its whole buffer, were stored at `to` instead.
/// Empty if no strides describe that.
std::optional<View> relocated(const View& view, const View& from, const View& to);

/// False only if the views certainly have no element in common.
bool may_overlap(const View& a, const View& b);

}  // namespace lobula
