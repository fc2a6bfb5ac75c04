// The rewrite rules, by the file that holds them. optimise.cpp puts them in order.
#pragma once

#include "graph/ops/map.h"
#include "passes/optimise.h"
#include "passes/rewrite.h"

namespace lobula::rules {

// views.cpp
Patch merge_views(Graph& graph, const Node& node);
/// Many vectors times one matrix are one product of two matrices.
Patch stack_vector_products(Graph& graph, const Node& node);
/// Neighbouring slices of one value in a Concat become one part, which can then be written in place.
Patch rejoin_slices(Graph& graph, const Node& node);

// maps.cpp
/// The function of a Map that applies just one, to its inputs in order. Null for any other node, or none.
const ops::Term* sole_function(const Node* node);
/// Silu, HardSwish, Mish and Gelu, which exporters spell out.
Patch recognise_activation(Graph& graph, const Node& node);
Patch inline_scalars(Graph& graph, const Node& node);
Patch merge_maps(Graph& graph, const Node& node);
/// A Map that is only ever sliced is computed for each slice, where it can merge with what follows.
Patch slice_before_map(Graph& graph, const Node& node);
/// A Map of a Concat of Maps is applied to each part, where it can merge with what precedes.
Patch map_before_concat(Graph& graph, const Node& node);

// softmax.cpp
Patch recognise_attention(Graph& graph, const Node& node, const Fusions& fusions);
Patch recognise_softmax_mean(Graph& graph, const Node& node);

// convolutions.cpp
/// A product with constant weights is a 1x1 convolution, and gets its kernels and fusions.
Patch matmul_to_conv(Graph& graph, const Node& node);
/// Moves a Map above the Reshape that matmul_to_conv leaves, next to the convolution.
Patch map_before_reshape(Graph& graph, const Node& node);
/// Adding or multiplying by a constant for each filter changes the weights instead.
Patch fold_into_weights(Graph& graph, const Node& node);
Patch fuse_epilogue(Graph& graph, const Node& node);
/// 1x1 convolutions of one input become one with several outputs.
Patch merge_sibling_convs(Graph& graph, const Node& node, const Fusions& fusions);
/// A convolution that is only read in channel slices writes each on its own, so that each can land in a Concat.
Patch split_conv(Graph& graph, const Node& node, const Fusions& fusions);
/// Of a Letterbox's scales, all but a power of two moves into the convolution that follows. Bytes then stay exact as
/// halves, where a network is most sensitive.
Patch keep_pixels_exact(Graph& graph, const Node& node);

// long_rows.cpp
Patch reduce_in_two_stages(Graph& graph, const Node& node);
Patch spell_out_long_normalisation(Graph& graph, const Node& node);

// upsampling.cpp
/// Of a 1x1 convolution of a Concat, the share that reads an upsampled part runs first, on a fraction of the pixels.
Patch convolve_before_upsampling(Graph& graph, const Node& node);
Patch read_residual_coarsely(Graph& graph, const Node& node);

}  // namespace lobula::rules
