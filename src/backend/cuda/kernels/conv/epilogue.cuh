// What all convolutions do with their sums. They expect
//   N, H, W, IC, OH, OW, OC, GROUPS   the pictures' sizes and channels, in and out
//   KH, KW, SH, SW, DH, DW, PH, PW    the window's size, stride, dilation and leading padding
//   In, Out                           the element types
//   HAS_RESIDUAL, HAS_SLOPES, Residual (a Pixels), finish(sum, residual, slope)
//   OUTPUTS, destination(outputs, pixel, filter)
#pragma once

// Bias and slopes are padded with zeros to the end of any tile.
struct ConvOperands {
  const float* bias;
  const float* slopes;
  const Out* residual;
  Out* outputs[OUTPUTS];
};

constexpr u32 OUTPUT_PIXELS = u32(N) * OH * OW;

// For the filters [filter, filter + RUN), where `filter` is a multiple of RUN. Past OC, the elements are arbitrary.
template <int RUN>
INLINE Vector<Out, RUN> load_residual(const ConvOperands& operands, u32 pixel, int filter) {
  if (!HAS_RESIDUAL || pixel >= OUTPUT_PIXELS || filter >= OC) return {};
  return load_vector<RUN>(operands.residual + Residual::offset(pixel) + filter);
}

// The sums include their bias. Pixels and filters past the end are dropped.
template <int RUN>
INLINE void finish_and_store(const ConvOperands& operands, u32 pixel, int filter, float (&sums)[RUN],
                             const Vector<Out, RUN>& residual) {
#pragma unroll
  for (int i = 0; i < RUN; ++i)
    sums[i] = finish(sums[i], residual[i], HAS_SLOPES ? __ldg(operands.slopes + filter + i) : 0);
  if (pixel < OUTPUT_PIXELS) store_channels<OC>(destination(operands.outputs, pixel, filter), filter, sums);
}
