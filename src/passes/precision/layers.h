// The passes that give layers the precisions of a table. Null stands for an empty one.
#pragma once

#include "graph/graph.h"
#include "graph/layer_precisions.h"
#include "passes/optimise.h"

namespace lobula {

constexpr float kLargestHalf = 65504;

/// `fusions`, but with convolutions split as every back end splits them around INT8 layers.
Fusions fusions_for(const LayerPrecisions* layers, Fusions fusions);

/// Such a Conv has a filter for each channel, and keeps real weights.
bool is_depthwise(const Node& conv);
/// Whether the node is a Conv whose pictures and residual can be Int8.
bool can_read_int8(const Node& node);

/// After optimise(). Values stay Int8 from one such layer to the next, unless something else reads them too.
void quantise(Graph& graph, const LayerPrecisions* layers);

/// After optimise(), for an FP16 plan. Marks the table's FP32 layers, those with a weight that a half cannot hold and
/// the readers of these, the pools and attention after any of them, and max pools whose results are compared.
/// Returns the layers that the table did not name.
std::vector<std::string> keep_overflows_in_fp32(Graph& graph, const LayerPrecisions* layers);

/// Tells the user of those layers.
std::string overflow_notice(const std::vector<std::string>& layers);

/// In convolutions, products and attention. 0 for other nodes.
double multiply_adds(const Node& node);

/// A convolution's Float32 weights, each moved to one of the two halves around it. None may be over kLargestHalf.
Tensor rounded_to_halves(const Tensor& weights);

}  // namespace lobula
