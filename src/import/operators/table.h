// How each of ONNX's operators is made of primitives. To add one, write a function in its family's file and name it
// in the list at the end of that file.
#pragma once

#include <map>
#include <string_view>

#include "import/operators/call.h"

namespace lobula::operators {

/// Adds the node's primitives to the graph, and returns its outputs.
using Expansion = Values (*)(const Call&);
using Table = std::map<std::string_view, Expansion>;

Table elementwise_operators();
Table shape_operators();
Table indexing_operators();
Table window_operators();
Table matrix_operators();
Table reduction_operators();
Table resize_operators();
Table selection_operators();
Table sampling_operators();
Table dynamic_quantisation_operators();
Table plugin_operators();

/// All of the above.
const Table& table();

}  // namespace lobula::operators
