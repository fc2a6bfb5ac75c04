// A network's first convolution, of at most four channels in any layout and type, on tensor cores. A block turns its
// patch of the picture into pixels of four halves; four taps of those are one product's depth.
// Beyond conv/epilogue.cuh it expects
//   Input, CHANNEL_STRIDE   the pictures' layout
//   WARPS, ROWS             a block's warps, and each warp's rows of 32 pixels
//   BN, RUN                 filters at a time, and in a thread's run
// Weights are packed as [filter tile][step][BN / 8][lane][4 channels], where a lane has column lane / 4, tap lane % 4.
#include "common/mma.cuh"
#include "conv/fragments.cuh"

constexpr int THREADS = WARPS * 32, TILE_W = 32, TILE_H = WARPS * ROWS, STEPS = ceil_div(KH * KW, 4);
constexpr int TILES_X = ceil_div(OW, TILE_W), TILES_Y = ceil_div(OH, TILE_H);
constexpr int PATCH_W = (TILE_W - 1) * SW + (KW - 1) * DW + 1, PATCH_H = (TILE_H - 1) * SH + (KH - 1) * DH + 1;

INLINE void load_patch(uint2* patch, const In* input, int picture, int top, int left) {
  // All of a batch's loads are issued before the first is used.
  constexpr int ROUNDS = ceil_div(PATCH_W * PATCH_H, THREADS), BATCH = ROUNDS < 10 ? ROUNDS : 10;
#pragma unroll 1
  for (u32 first = threadIdx.x; first < ROUNDS * THREADS; first += BATCH * THREADS) {
    float pixels[BATCH][4] = {};
#pragma unroll
    for (int j = 0; j < BATCH; ++j) {
      const u32 i = first + j * THREADS, y = top + i / PATCH_W, x = left + i % PATCH_W;
      if (i >= PATCH_W * PATCH_H || y >= H || x >= W) continue;
#pragma unroll
      for (int c = 0; c < IC; ++c) pixels[j][c] = input[Input::offset(picture, y, x) + c * i64(CHANNEL_STRIDE)];
    }
#pragma unroll
    for (int j = 0; j < BATCH; ++j) {
      const u32 i = first + j * THREADS;
      if (i < PATCH_W * PATCH_H)
        patch[i] = {pack_halves(pixels[j][0], pixels[j][1]), pack_halves(pixels[j][2], pixels[j][3])};
    }
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void conv_stem(const In* input, const uint2* weights,
                                                                const ConvOperands operands) {
  __shared__ uint2 patch[PATCH_H * PATCH_W];
  const int left = blockIdx.x % TILES_X * TILE_W, top = blockIdx.x / TILES_X % TILES_Y * TILE_H;
  const int picture = blockIdx.x / (TILES_X * TILES_Y), lane = threadIdx.x % 32;
  await_inputs();
  load_patch(patch, input, picture, top * SH - PH, left * SW - PW);
  __syncthreads();

#pragma unroll 1
  for (int first_filter = 0; first_filter < OC; first_filter += BN, weights += STEPS * BN * 4) {
#pragma unroll
    for (int row = threadIdx.x / 32 * ROWS, r = 0; r < ROWS; ++r, ++row) {
      float sums[2][BN / 2];
      Fragment<BN, RUN>::fill_with_bias(sums[0], operands.bias + first_filter);
      Fragment<BN, RUN>::fill_with_bias(sums[1], operands.bias + first_filter);
#pragma unroll 16
      for (int step = 0; step < STEPS; ++step) {
        const int tap = min(step * 4 + lane % 4, KH * KW - 1);  // Past the last tap, the weights are zero.
        const uint2* pixels = patch + (row * SH + tap / KW * DH) * PATCH_W + lane / 4 * SW + tap % KW * DW;
#pragma unroll
        for (int column = 0; column < BN / 8; ++column) {
          const uint2 b = __ldg(weights + (step * BN / 8 + column) * 32 + lane);
#pragma unroll
          for (int i = 0; i < 2; ++i) {
            const uint2 upper = pixels[i * 16 * SW], lower = pixels[(i * 16 + 8) * SW];
            mma_16x8x16(reinterpret_cast<float(&)[4]>(sums[i][column * 4]), {upper.x, lower.x, upper.y, lower.y}, b.x,
                        b.y);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        Fragment<BN, RUN> fragment;
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const int x = left + i * 16 + j * 8 + lane / 4, y = top + row;
          fragment.pixels[j] = x < OW && y < OH ? (picture * OH + y) * OW + x : OUTPUT_PIXELS;
        }
        fragment.load_residuals(operands, first_filter);
        fragment.store(operands, first_filter, sums[i]);
      }
    }
  }
}
