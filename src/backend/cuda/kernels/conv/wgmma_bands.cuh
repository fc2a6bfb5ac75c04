// A first convolution of stride 2 across and at most 64 filters, with its 3x3 max pool of stride 2, on Hopper.
// The filters are the product's rows, and stay in registers. Its columns are a strip of outputs, 8 wide and ROWS high.
// Their windows are 16 bytes apart in the patch, as a matrix's columns are, so the tensor cores read it in place.
// A thread is left with two filters of a pair of the strip's columns, and pools them before an epilogue that keeps
// their order. A persistent block walks along bands of the picture. Beyond conv/patch.cuh it expects
//   BAND, STRIPS, PATCHES   a band's pooled rows, the strips of a patch, and the patches of a band
//   SKIPPED                 A pair ends a pool's window. This is 1 if a band's first pair only starts one, or else 0.
//   POOL_PAD (0 or 1), FINAL_H, FINAL_W, FINAL_ROW_STRIDE, an overload of wgmma(). destination() takes pooled pixels.
// Weights are packed as [window row][four taps][thread][8], in the order of a product's registers.
#include "common/hopper.cuh"
#include "conv/patch.cuh"

constexpr int THREADS = 128, ROWS = 2 * BAND + 1, QUADS = ceil_div(KW, 4), STEPS = KH * QUADS;
constexpr int BAND_W = 4 * STRIPS * PATCHES - SKIPPED;
constexpr int BANDS_X = ceil_div(FINAL_W, BAND_W), BANDS_Y = ceil_div(FINAL_H, BAND), BANDS = N * BANDS_Y * BANDS_X;
constexpr int PATCH_W = (8 * STRIPS - 1) * 2 + 4 * QUADS;
using BandPatch = Patch<(ROWS - 1) * SH + KH, PATCH_W>;

struct Band {
  int picture, final_top, final_left;
  int top, left;  // Among the convolution's outputs.

  INLINE explicit Band(u32 number)
      : picture(number / (BANDS_X * BANDS_Y)),
        final_top(number / BANDS_X % BANDS_Y * BAND),
        final_left(number % BANDS_X * BAND_W),
        top(2 * final_top - POOL_PAD),
        left(2 * (final_left - SKIPPED) + 1 - POOL_PAD) {}
};

// The sums are laid out as [row][filter][column].
INLINE void multiply(float (&sums)[4 * ROWS], u32 (&weights)[STEPS][4], const uint2* strip) {
  const u64 pixels = matrix_descriptor(u32(__cvta_generic_to_shared(strip)), 16, SH * PATCH_W * 8, 0);
  pin(weights), pin(sums);
  begin_products();
#pragma unroll
  for (int step = 0; step < STEPS; ++step)
    wgmma(sums, weights[step], pixels + step / QUADS * (PATCH_W / 2) + step % QUADS * 2, step > 0);
  commit_products();
  await_products<0>();
  pin(weights), pin(sums);
}

// A pair at column x takes the column before it from the lane before. The first lane gets the strip's last column
// instead, which it keeps in `carried` for the next strip.
INLINE void pool(float (&pooled)[BAND][2], const float (&sums)[4 * ROWS], float (&carried)[BAND][2], int top, int x) {
  constexpr bool PASSES_BOTTOM = 2 * FINAL_H - POOL_PAD >= OH, PASSES_RIGHT = 2 * FINAL_W - POOL_PAD >= OW;
  const auto sum_at = [&](int row, int filter, int column) {
    const bool outside = (row < POOL_PAD && top < 0) || (PASSES_BOTTOM && top + row >= OH);
    return outside ? -infinity() : sums[row * 4 + filter * 2 + column];
  };
#pragma unroll
  for (int row = 0; row < BAND; ++row)
#pragma unroll
    for (int filter = 0; filter < 2; ++filter) {
      float own[2];
#pragma unroll
      for (int column = 0; column < 2; ++column)
        own[column] = fmaxf(fmaxf(sum_at(2 * row, filter, column), sum_at(2 * row + 1, filter, column)),
                            sum_at(2 * row + 2, filter, column));
      // Every choice by lane comes after the shuffle. NVRTC 12.9 to 13.5 may drop one that comes before it, if only
      // lanes that store nothing would choose otherwise.
      const float rotated = __shfl_sync(WHOLE_WARP, own[1], threadIdx.x + 3, 4);
      const float before = threadIdx.x % 4 == 0 ? carried[row][filter] : rotated;
      carried[row][filter] = rotated;
      pooled[row][filter] = POOL_PAD == 1 && x == 0 ? -infinity() : before;
#pragma unroll
      for (int column = 0; column < 2; ++column)
        if (!PASSES_RIGHT || x + column < OW) pooled[row][filter] = fmaxf(pooled[row][filter], own[column]);
    }
}

INLINE void store(const ConvOperands& operands, const float (&pooled)[BAND][2], const Band& band, int pair) {
  const int filter = threadIdx.x / 4 * 2;
  float results[BAND][2];
#pragma unroll
  for (int row = 0; row < BAND; ++row) {
    add_bias(operands, 0, filter, pooled[row], results[row]);
    finish_run(operands, filter, results[row], {});
  }
  const int final_x = band.final_left + pair - SKIPPED;
  if (pair < SKIPPED || final_x >= FINAL_W) return;
  const u32 first = (band.picture * FINAL_H + band.final_top) * FINAL_W + final_x;
  Out* to = destination(operands.outputs, first, filter);
#pragma unroll
  for (int row = 0; row < BAND; ++row)
    if (FINAL_H % BAND == 0 || band.final_top + row < FINAL_H)
      store_channels<OC>(to + row * i64(FINAL_ROW_STRIDE), filter, results[row]);
}

extern "C" __global__ __launch_bounds__(THREADS) void conv_wgmma_bands(const In* input, const uint4* packed,
                                                                       const ConvOperands operands) {
  __shared__ __align__(128) uint2 patches[2][BandPatch::STORED_PIXELS];
  u32 weights[STEPS][4];
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const uint4 four = __ldg(packed + step * THREADS + threadIdx.x);
    weights[step][0] = four.x, weights[step][1] = four.y, weights[step][2] = four.z, weights[step][3] = four.w;
  }

  await_inputs();
  BandPatch next;
  const auto fetch = [&](const Band& band, int patch) {
    next.fetch(input, band.picture, band.top, band.left + patch * STRIPS * 8);
  };
  fetch(Band(blockIdx.x), 0);
  int turn = 0;
  for (u32 number = blockIdx.x; number < BANDS; number += gridDim.x) {
    const Band band(number);
    float carried[BAND][2] = {};
#pragma unroll 1
    for (int patch = 0; patch < PATCHES; ++patch, turn ^= 1) {
      next.store(patches[turn]);
      publish_shared();
      __syncthreads();
      const bool last = patch + 1 == PATCHES;
      if (const u32 later = last ? number + gridDim.x : number; later < BANDS) fetch(Band(later), last ? 0 : patch + 1);
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip) {
        const int pair = (patch * STRIPS + strip) * 4 + threadIdx.x % 4;
        float sums[4 * ROWS], pooled[BAND][2];
        multiply(sums, weights, patches[turn] + strip * 16);
        pool(pooled, sums, carried, band.top, band.left + 2 * pair);
        store(operands, pooled, band, pair);
      }
    }
  }
}
