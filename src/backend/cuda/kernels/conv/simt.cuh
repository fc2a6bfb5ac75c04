// Any convolution on any GPU, summed in FP32. Beyond conv/epilogue.cuh it expects Input and CHANNEL_STRIDE.
// Weights are floats, packed as [group][tap][channel][filter].
#include "conv/epilogue.cuh"
#include "matrix/product.cuh"

constexpr int CHANNELS = IC / GROUPS, FILTERS = OC / GROUPS, DEPTH = KH * KW * CHANNELS;
constexpr int FILTER_TILES = ceil_div(FILTERS, PRODUCT_TILE), RUN = GROUPS == 1 || FILTERS % 4 == 0 ? 4 : 1;

extern "C" __global__ __launch_bounds__(256) void conv_simt(const In* input, const float* weights,
                                                            const ConvOperands operands) {
  const int first_filter = blockIdx.x % FILTER_TILES * PRODUCT_TILE, group = blockIdx.x / FILTER_TILES % GROUPS;
  const u32 first_pixel = blockIdx.x / (FILTER_TILES * GROUPS) * PRODUCT_TILE;
  await_inputs();

  const auto pixels = [&](int row, u32 k) -> float {
    const u32 pixel = first_pixel + row, tap = k / (CHANNELS > 0 ? CHANNELS : 1);
    const u32 y = pixel / OW % OH * SH - PH + tap / KW * DH, x = pixel % OW * SW - PW + tap % KW * DW;
    if (pixel >= OUTPUT_PIXELS || y >= H || x >= W) return 0;
    return input[Input::offset(pixel / (OH * OW), y, x) + (k + (group - int(tap)) * CHANNELS) * i64(CHANNEL_STRIDE)];
  };
  const auto filters = [&](int k, int column) {
    return first_filter + column < FILTERS ? __ldg(weights + (i64(group) * DEPTH + k) * FILTERS + first_filter + column)
                                           : 0;
  };
  multiply_tile<DEPTH>(pixels, filters, [&](int row, int column, const float(&sums)[4]) {
#pragma unroll
    for (int i = 0; i < 4; i += RUN) {
      if (first_filter + column + i >= FILTERS) break;
      const int filter = group * FILTERS + first_filter + column + i;
      float run[RUN];
#pragma unroll
      for (int j = 0; j < RUN; ++j) run[j] = sums[i + j] + __ldg(operands.bias + filter + j);
      finish_and_store(operands, first_pixel + row, filter, run,
                       load_residual<RUN>(operands, first_pixel + row, filter));
    }
  });
}
