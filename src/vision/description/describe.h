#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/network.h"
#include "lobula/description.h"

namespace lobula {

struct DescribedNetwork {
  Description description;
  /// The shapes at the description's size and, where the batch is open, at batch 1. They may still have open sizes.
  std::vector<Shape> input_shapes;
  std::optional<Graph> graph;  ///< The bare network at those shapes, if none is left open.
};

/// Joins what the file says with the user's options. Throws if a head that either of them names does not fit.
DescribedNetwork describe_network(const Network& network, const ModelOptions& options);

}  // namespace lobula
