// What all convolutions do with their sums. They expect
//   N, H, W, IC, OH, OW, OC, GROUPS   the pictures' sizes and channels, in and out
//   KH, KW, SH, SW, DH, DW, PH, PW    the window's size, stride, dilation and leading padding
//   In, Out, Addend                   the element types of pictures, outputs and residual
//   HAS_RESIDUAL, HAS_SLOPES, Residual (a Pixels), finish(sum, residual, slope)
//   OUTPUTS, destination(outputs, pixel, filter), HAS_OUTPUT_FACTORS, HAS_OUTPUT_OFFSETS
//   TOP, BOTTOM, LEFT, RIGHT          the output rows and columns that reach into padding that is not zeros
//   BIAS_PITCH                        the floats from one edge's bias to the next's
#pragma once

// The floats are one for each filter, then zeros to the end of any tile. Each scale or factor goes with an 8-bit
// operand, and is null otherwise.
struct ConvOperands {
  const float* bias;  // [EDGES][BIAS_PITCH]
  const float* slopes;
  const float* weight_scales;
  const float* residual_scales;
  const float* output_factors;
  const float* output_offsets;
  const Addend* residual;
  Out* outputs[OUTPUTS];
};

constexpr u32 OUTPUT_PIXELS = u32(N) * OH * OW;
constexpr bool HAS_RESIDUAL_SCALES = HAS_RESIDUAL && sizeof(Addend) == 1;
constexpr bool HAS_WEIGHT_SCALES = sizeof(In) == 1;
constexpr int NUMBER_KINDS =
    1 + HAS_SLOPES + HAS_WEIGHT_SCALES + HAS_RESIDUAL_SCALES + HAS_OUTPUT_FACTORS + HAS_OUTPUT_OFFSETS;

// Loads fill the padding with zeros. What other padding would add is in the bias, of which each edge has its own.
constexpr int EDGES_ACROSS = 1 + LEFT + RIGHT, EDGES = (1 + TOP + BOTTOM) * EDGES_ACROSS;

template <int SIZE, int BEFORE, int AFTER>
INLINE int edge_along(int place) {
  return place < BEFORE ? 1 + place : place >= SIZE - AFTER ? BEFORE + SIZE - place : 0;
}
// 0 inside the picture. Any number will do for `pixel`.
INLINE int edge_of(u32 pixel) {
  if (EDGES == 1) return 0;
  return edge_along<OH, TOP, BOTTOM>(pixel / OW % OH) * EDGES_ACROSS + edge_along<OW, LEFT, RIGHT>(pixel % OW);
}

// Calls visit(floats, kind) for each kind of float that is in use. The bias is the last.
template <class Visitor>
INLINE void for_numbers(ConvOperands& operands, Visitor visit) {
  int kind = 0;
  if (HAS_SLOPES) visit(operands.slopes, kind++);
  if (HAS_WEIGHT_SCALES) visit(operands.weight_scales, kind++);
  if (HAS_RESIDUAL_SCALES) visit(operands.residual_scales, kind++);
  if (HAS_OUTPUT_FACTORS) visit(operands.output_factors, kind++);
  if (HAS_OUTPUT_OFFSETS) visit(operands.output_offsets, kind++);
  visit(operands.bias, kind);
}

// Each function below is for the filters [filter, filter + RUN), where `filter` is a multiple of RUN.

// Past OC, the elements are arbitrary.
template <int RUN>
INLINE Vector<Addend, RUN> load_residual(const ConvOperands& operands, u32 pixel, int filter) {
  if (!HAS_RESIDUAL || pixel >= OUTPUT_PIXELS || filter >= OC) return {};
  return load_vector<RUN>(operands.residual + Residual::offset(pixel) + filter);
}

// `edge_start` is where the pixel's edge has its bias.
template <int RUN>
INLINE void add_bias(const ConvOperands& operands, int, int filter, const float (&products)[RUN], float (&sums)[RUN]) {
  const auto bias = load_vector<RUN>(operands.bias + filter);
#pragma unroll
  for (int i = 0; i < RUN; ++i) sums[i] = products[i] + bias[i];
}
template <int RUN>
INLINE void add_bias(const ConvOperands& operands, int edge_start, int filter, const int (&products)[RUN],
                     float (&sums)[RUN]) {
  const auto bias = load_vector<RUN>(operands.bias + edge_start + filter);
  const auto scales = load_vector<RUN>(operands.weight_scales + filter);
#pragma unroll
  for (int i = 0; i < RUN; ++i) sums[i] = fmaf(products[i], scales[i], bias[i]);
}

// Turns sums, which include their bias, into what is stored.
template <int RUN>
INLINE void finish_run(const ConvOperands& operands, int filter, float (&sums)[RUN],
                       const Vector<Addend, RUN>& residual) {
  Vector<float, RUN> slopes{}, scales{}, factors{}, offsets{};
  if (HAS_SLOPES) slopes = load_vector<RUN>(operands.slopes + filter);
  if (HAS_RESIDUAL_SCALES) scales = load_vector<RUN>(operands.residual_scales + filter);
  if (HAS_OUTPUT_FACTORS) factors = load_vector<RUN>(operands.output_factors + filter);
  if (HAS_OUTPUT_OFFSETS) offsets = load_vector<RUN>(operands.output_offsets + filter);
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const float addend = real_at(residual, i);
    sums[i] = finish(sums[i], HAS_RESIDUAL_SCALES ? addend * scales[i] : addend, slopes[i]);
    if (HAS_OUTPUT_FACTORS) sums[i] = HAS_OUTPUT_OFFSETS ? fmaf(sums[i], factors[i], offsets[i]) : sums[i] * factors[i];
  }
}

// Pixels and filters past the end are dropped.
template <int RUN>
INLINE void store_run(const ConvOperands& operands, u32 pixel, int filter, const float (&results)[RUN]) {
  if (pixel < OUTPUT_PIXELS) store_channels<OC>(destination(operands.outputs, pixel, filter), filter, results);
}

template <int RUN>
INLINE void finish_and_store(const ConvOperands& operands, u32 pixel, int filter, float (&sums)[RUN],
                             const Vector<Addend, RUN>& residual) {
  finish_run(operands, filter, sums, residual);
  store_run(operands, pixel, filter, sums);
}
