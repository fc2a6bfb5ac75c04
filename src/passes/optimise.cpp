#include "passes/optimise.h"

#include "passes/rules/rules.h"

namespace lobula {

void optimise(Graph& graph, const Fusions& fusions) {
  using namespace rules;
  const auto allowed = [&](auto rule) {
    return [&fusions, rule](Graph& target, const Node& node) { return rule(target, node, fusions); };
  };

  // Patterns come first, while each Map still holds a single function.
  rewrite(graph, {merge_views, stack_vector_products, rejoin_slices, recognise_activation});
  rewrite(graph, {allowed(recognise_attention), recognise_softmax_mean, merge_views});
  rewrite(graph, {matmul_to_conv, merge_views, map_before_reshape, fold_into_weights, fuse_epilogue});
  // Siblings must have equal epilogues, so those are complete by now.
  rewrite(graph, {allowed(merge_sibling_convs), allowed(split_conv)});
  // What no convolution took is gathered into as few kernels as possible.
  rewrite(graph, {inline_scalars, merge_maps, slice_before_map, map_before_concat, merge_views});
}

void fold_upsampling(Graph& graph, bool repeats_residuals) {
  rewrite(graph, {rules::convolve_before_upsampling});
  if (repeats_residuals) rewrite(graph, {rules::read_residual_coarsely});
}

void spread_long_rows(Graph& graph) {
  rewrite(graph, {rules::spell_out_long_normalisation, rules::reduce_in_two_stages});
}

void keep_pixels_exact(Graph& graph) { rewrite(graph, {rules::keep_pixels_exact}); }

}  // namespace lobula
