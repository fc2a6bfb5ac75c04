#pragma once

#include "backend/backend.h"

namespace lobula::reference {

/// Runs each node by its operator's definition, with no pass applied.
std::unique_ptr<Backend> open_backend();

/// The same in one call.
std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace lobula::reference
