// A network's first convolution on Hopper, with the max pool of stride 2 that may follow it. As in conv/stem.cuh, a
// patch of the picture becomes pixels of four halves, and four taps are one product's depth. A block is a persistent
// warp group, which fetches its next patch while it multiplies. Beyond conv/patch.cuh it expects
//   TILE_H, TILE_W, BN, RUN, an overload of wgmma()
//   POOL_SIZE (0 for none), POOL_PAD, FINAL_H, FINAL_W, Final (a Pixels). With a pool, destination() is in shared
//   memory, where a tile's pixels are STAGED_PITCH apart.
//   TERMS   1, or 2 if each weight is a half and what rounding to it has left
// Weights are packed as [term][step][channels 0 and 1, or 2 and 3][column][tap][channel].
#include "common/hopper.cuh"
#include "common/maximum.cuh"
#include "conv/fragments.cuh"
#include "conv/patch.cuh"

constexpr int THREADS = 128, STEPS = ceil_div(KH * KW, 4), TILE_PIXELS = TILE_H * TILE_W;
constexpr bool POOLS = POOL_SIZE > 0;
constexpr int FINAL_TILE_H = POOLS ? (TILE_H - POOL_SIZE) / 2 + 1 : TILE_H;
constexpr int FINAL_TILE_W = POOLS ? (TILE_W - POOL_SIZE) / 2 + 1 : TILE_W;
constexpr int TILES_X = ceil_div(FINAL_W, FINAL_TILE_W), TILES_Y = ceil_div(FINAL_H, FINAL_TILE_H);
constexpr int PATCH_W = (TILE_W - 1) * SW + (KW - 1) * DW + 1, PATCH_H = (TILE_H - 1) * SH + (KH - 1) * DH + 1;
using TilePatch = Patch<PATCH_H, PATCH_W>;

struct Shared {
  uint4 weights[TERMS * STEPS * 2 * BN];
  float numbers[NUMBER_KINDS][BN];
  uint2 patch[TilePatch::STORED_PIXELS];
  Out staged[POOLS ? TILE_PIXELS * STAGED_PITCH : 1];
};

struct Tile {
  int picture, final_top, final_left;
  int top, left;  // Among the convolution's outputs.

  INLINE explicit Tile(u32 number)
      : picture(number / (TILES_X * TILES_Y)),
        final_top(number / TILES_X % TILES_Y * FINAL_TILE_H),
        final_left(number % TILES_X * FINAL_TILE_W),
        top(POOLS ? 2 * final_top - POOL_PAD : final_top),
        left(POOLS ? 2 * final_left - POOL_PAD : final_left) {}
};

// Of the tile's pixels from `first`, 16 for each warp.
INLINE void convolve(const Shared& shared, const ConvOperands& operands, const Tile& tile, int first) {
  Fragment<BN, RUN> fragment;
  u32 pairs[STEPS][4];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const u32 cell = min(first + threadIdx.x / 32 * 16 + row * 8 + threadIdx.x % 32 / 4, TILE_PIXELS - 1);
    const u32 y = cell / TILE_W, x = cell % TILE_W;
    const bool inside = tile.top + y < OH && tile.left + x < OW;
    fragment.pixels[row] = POOLS    ? cell
                           : inside ? (tile.picture * OH + tile.top + y) * OW + tile.left + x
                                    : OUTPUT_PIXELS;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const u32 tap = min(step * 4 + threadIdx.x % 4, KH * KW - 1);  // Past the last tap, the weights are zero.
      const uint2 pixel = shared.patch[(y * SH + tap / KW * DH) * PATCH_W + x * SW + tap % KW * DW];
      pairs[step][row] = pixel.x, pairs[step][2 + row] = pixel.y;
    }
  }
  float sums[BN / 2];
  multiply_from_registers<TERMS>(sums, pairs, u32(__cvta_generic_to_shared(shared.weights)));
  fragment.load_residuals(operands, 0);
#pragma unroll
  for (int block = 0; block < fragment.BLOCKS; ++block) fragment.store_block<false>(operands, 0, sums, block);
}

INLINE void pool(const Out* staged, Out* output, const Tile& tile) {
  constexpr int LENGTH = 16 / sizeof(Out), RUNS = ceil_div(OC, LENGTH);
  for (u32 i = threadIdx.x; i < FINAL_TILE_H * FINAL_TILE_W * RUNS; i += THREADS) {
    const int filter = i % RUNS * LENGTH, x = i / RUNS % FINAL_TILE_W, y = i / (RUNS * FINAL_TILE_W);
    if (tile.final_top + y >= FINAL_H || tile.final_left + x >= FINAL_W) continue;
    Vector<Out, LENGTH> highest = lowest_vector<Out>();
#pragma unroll
    for (int tap = 0; tap < POOL_SIZE * POOL_SIZE; ++tap) {
      const int row = min(max(2 * y + tap / POOL_SIZE, -tile.top), OH - 1 - tile.top);
      const int column = min(max(2 * x + tap % POOL_SIZE, -tile.left), OW - 1 - tile.left);
      raise(highest, load_vector<LENGTH>(staged + (row * TILE_W + column) * STAGED_PITCH + filter));
    }
    Out* to = output + Final::offset(tile.picture, tile.final_top + y, tile.final_left + x) + filter;
    *reinterpret_cast<Vector<Out, LENGTH>*>(to) = highest;
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void conv_wgmma_stem(const In* input, const uint4* weights,
                                                                      ConvOperands operands) {
  extern __shared__ __align__(128) char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
#pragma unroll
  for (int i = threadIdx.x; i < TERMS * STEPS * 2 * BN; i += THREADS) shared.weights[i] = __ldg(weights + i);
  for_numbers(operands, [&](const float*& floats, int kind) {
    if (threadIdx.x < BN) shared.numbers[kind][threadIdx.x] = __ldg(floats + threadIdx.x);
    floats = shared.numbers[kind];
  });
  publish_shared();
  Out* const output = operands.outputs[0];
  if (POOLS) operands.outputs[0] = shared.staged;

  await_inputs();
  TilePatch next;
  const auto fetch = [&](const Tile& tile) { next.fetch(input, tile.picture, tile.top, tile.left); };
  fetch(Tile(blockIdx.x));
  for (u32 number = blockIdx.x; number < N * TILES_Y * TILES_X; number += gridDim.x) {
    next.store(shared.patch);
    __syncthreads();
    if (number + gridDim.x < N * TILES_Y * TILES_X) fetch(Tile(number + gridDim.x));
#pragma unroll(POOLS ? 1 : 4)
    for (int first = 0; first < TILE_PIXELS; first += 64) convolve(shared, operands, Tile(number), first);
    __syncthreads();
    if constexpr (POOLS) pool(shared.staged, output, Tile(number));
  }
}
