#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/network.h"
#include "lobula/options.h"

namespace lobula {

/// Sets each output's type and shape from what the nodes give. Where the input leaves its size open, `size` is one
/// that the network should take; without one, a network that fails at a guessed size keeps what it declared.
void declare_outputs(Network& network, std::optional<Size> size);

/// Makes the named tensors the network's outputs. Throws InputError for a name that it does not have.
void select_outputs(Network& network, const std::vector<std::string>& names, std::optional<Size> size);

}  // namespace lobula
