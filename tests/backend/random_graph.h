#pragma once

#include "graph/graph.h"

namespace lobula::test {

/// With its block's number after it.
constexpr const char* kRandomNodeName = "named_by_the_model_";

struct RandomGraph {
  Graph graph;
  std::vector<Tensor> inputs;
};

/// A small network of awkward sizes, made of the blocks that real ones have, wired at random. The seed decides all of
/// it. Every operator is continuous and every value stays near 1, so one tolerance serves all graphs.
RandomGraph random_graph(unsigned seed, int fewest_blocks = 2, int most_blocks = 6);

}  // namespace lobula::test
