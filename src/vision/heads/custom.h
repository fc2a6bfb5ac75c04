// The heads that the program registered. One is taken only where it is named, and reads the outputs on the host.
#pragma once

#include "vision/heads/head.h"

namespace lobula {

/// Null if there is none of that name.
const Head* find_custom_head(std::string_view name);
std::vector<std::string> custom_head_names();

/// In place of Head::measure.
std::optional<Layout> measure_custom(const Head& head, const Evidence& evidence);

}  // namespace lobula
