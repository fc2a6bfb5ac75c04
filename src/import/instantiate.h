#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/network.h"

namespace lobula {

/// Expands a network into primitives for one shape of each input, folding constants and shape arithmetic. Real
/// numbers become Float32, at the inputs and outputs too. Throws ModelError naming the file and the node.
Graph instantiate(const Network& network, const std::vector<Shape>& input_shapes);

/// The ONNX operators that instantiate() expands, in alphabetical order.
std::vector<std::string_view> supported_operators();

}  // namespace lobula
