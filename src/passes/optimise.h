#pragma once

#include "graph/graph.h"

namespace lobula {

/// What a back end's kernels can take. optimise() forms nothing else.
struct Fusions {
  /// Whether an Attention with this depth and width may stand for its two products and softmax.
  bool (*attention)(std::int64_t depth, std::int64_t width) = nullptr;
  /// Convolutions may have several outputs, if each but the last takes a multiple of this many filters. 0 for never.
  std::int64_t split_unit = 0;
};

/// Rewrites the graph into one that gives the same results with less work.
void optimise(Graph& graph, const Fusions& fusions);
/// Moves work to before an upsampling. With `repeats_residuals`, for a back end whose convolutions take a
/// `residual_repeat`, the upsampled copy goes too. It comes after precisions are chosen, as it adds layers.
void fold_upsampling(Graph& graph, bool repeats_residuals);
/// For a GPU, before optimise(): cuts work on a few long rows into parts that can run side by side.
void spread_long_rows(Graph& graph);
/// For FP16, after precisions are chosen: spares a picture's bytes from rounding.
void keep_pixels_exact(Graph& graph);

}  // namespace lobula
