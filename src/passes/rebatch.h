#pragma once

#include "graph/graph.h"

namespace lobula {

/// A graph that does the work of `graph` for `copies` independent sets of inputs. Every input and output holds the
/// copies one after another along its first axis (a scalar becomes [copies]). Runs before optimise().
Graph rebatch(const Graph& graph, std::int64_t copies);

}  // namespace lobula
