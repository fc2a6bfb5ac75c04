#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/network.h"

namespace lobula {

/// The attribute of a node that came from a branch of an If. It need not fit its inputs unless that branch is taken.
constexpr const char* kInBranch = "_in_branch";

/// An output whose size depends on the data has room for all that there could be, with zeros after what there is.
enum class Sizes : std::uint8_t {
  Omit,
  Report,  ///< One more output lists, for each axis of each output, the size in use, or -1 if that is always all.
};

/// Expands a network into primitives for one shape of each input, folding constants and shape arithmetic. Real
/// numbers become Float32, at the inputs and outputs too. Throws ModelError naming the file and the node.
Graph instantiate(const Network& network, const std::vector<Shape>& input_shapes, Sizes sizes = Sizes::Omit);

/// False if no size in the network can depend on the data.
bool has_varying_sizes(const Network& network);
/// Of the outputs of a graph made with Sizes::Report, the network's own, cut to their sizes.
std::vector<Tensor> cut_to_sizes(std::vector<Tensor> outputs);

/// The ONNX operators that instantiate() expands, in alphabetical order.
std::vector<std::string_view> supported_operators();

}  // namespace lobula
