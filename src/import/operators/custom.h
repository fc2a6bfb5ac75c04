// The operators that the program registered.
#pragma once

#include "graph/graph.h"
#include "graph/network.h"

namespace lobula::operators {

bool is_built_in(const NetworkNode& node);
bool is_registered(const NetworkNode& node);

/// Adds a registered operator's node. An input that is left out is null.
Values add_custom(Graph& graph, const NetworkNode& node, Values inputs);

}  // namespace lobula::operators
