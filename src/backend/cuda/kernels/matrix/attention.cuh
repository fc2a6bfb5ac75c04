// Attention on tensor cores, with a running softmax in FP32. A warp takes 16 queries and every SPLIT-th chunk of 32
// keys; where SPLIT is above 1, the warps of a block then merge their results.
// Expects HEADS, ROWS, COLUMNS, DEPTH and WIDTH (multiples of 32), scale(), WARPS, SPLIT (1 or WARPS), and Queries,
// Keys, Values and Output, each a Pixels of (picture, head, row).
//
// A lane loads eight adjacent halves, not the two and two that a product expects. That permutes the depth alike in
// queries and keys, and the width in a way that leaves eight adjacent results in each lane.
#include "common/mma.cuh"

constexpr int ROW_TILES = ceil_div(ROWS, 16), BLOCKS_IN_HEAD = ceil_div(ROW_TILES, WARPS / SPLIT);

struct Partial {
  float highest[2], total[2];  // For the lane's two rows; `total` covers the lane's own keys.
  float sums[WIDTH / 8][4];

  // Moves a row to a higher maximum.
  INLINE void rescale(int row, float higher) {
    const float factor = exp2_approx(highest[row] - higher);
    highest[row] = higher;
    total[row] *= factor;
#pragma unroll
    for (int i = 0; i < WIDTH / 8; ++i) sums[i][2 * row] *= factor, sums[i][2 * row + 1] *= factor;
  }
};

template <int LENGTH>
struct LanePart {
  Vector<half, 8> runs[LENGTH / 32];

  INLINE void load(const half* row) {
#pragma unroll
    for (int i = 0; i < LENGTH / 32; ++i) runs[i] = load_vector<8>(row + i * 32 + threadIdx.x % 4 * 8);
  }
  INLINE u32 pair(int i) const { return runs[i / 4].words[i % 4]; }
};

INLINE void attend(Partial& partial, const LanePart<DEPTH> (&queries)[2], const half* keys, const half* values,
                   int first) {
  const int lane = threadIdx.x % 32;
  LanePart<DEPTH> key[4];
  LanePart<WIDTH> value[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int column = min(first + i * 8 + lane / 4, COLUMNS - 1);
    key[i].load(keys + Keys::offset(0, 0, column));
    value[i].load(values + Values::offset(0, 0, column));
  }

  float scores[4][4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int k = 0; k < DEPTH / 8; k += 2)
      mma_16x8x16(scores[i], {queries[0].pair(k), queries[1].pair(k), queries[0].pair(k + 1), queries[1].pair(k + 1)},
                  key[i].pair(k), key[i].pair(k + 1));
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const bool real = COLUMNS % 32 == 0 || first + i * 8 + lane % 4 * 2 + j % 2 < COLUMNS;
      scores[i][j] = real ? scores[i][j] * (scale() * LOG2_E) : -infinity();
    }
  }

  u32 weights[4][2];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float highest = partial.highest[row];
#pragma unroll
    for (int i = 0; i < 4; ++i) highest = fmaxf(highest, fmaxf(scores[i][2 * row], scores[i][2 * row + 1]));
    highest = Team<4>().reduce(highest, fmaxf);
    partial.rescale(row, highest);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float even = exp2_approx(scores[i][2 * row] - highest), odd = exp2_approx(scores[i][2 * row + 1] - highest);
      partial.total[row] += even + odd;
      weights[i][row] = pack_halves(even, odd);
    }
  }

#pragma unroll
  for (int i = 0; i < 4; i += 2)
#pragma unroll
    for (int j = 0; j < WIDTH / 8; ++j)
      mma_16x8x16(partial.sums[j], {weights[i][0], weights[i][1], weights[i + 1][0], weights[i + 1][1]},
                  transpose_8x8(value[i].pair(j)), transpose_8x8(value[i + 1].pair(j)));
}

// Leaves the block's result in its first warp.
INLINE void merge(Partial& partial) {
  __shared__ float highest[SPLIT][2][32], totals[SPLIT][2][32];
  __shared__ float4 sums[SPLIT][WIDTH / 8][32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  for (int row = 0; row < 2; ++row) highest[warp][row][lane] = partial.highest[row];
  __syncthreads();
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float overall = partial.highest[row];
    for (int other = 0; other < SPLIT; ++other) overall = fmaxf(overall, highest[other][row][lane]);
    partial.rescale(row, overall);
    totals[warp][row][lane] = partial.total[row];
  }
#pragma unroll
  for (int j = 0; j < WIDTH / 8; ++j)
    sums[warp][j][lane] = {partial.sums[j][0], partial.sums[j][1], partial.sums[j][2], partial.sums[j][3]};
  __syncthreads();
  if (warp != 0) return;
#pragma unroll
  for (int other = 1; other < SPLIT; ++other) {
    partial.total[0] += totals[other][0][lane], partial.total[1] += totals[other][1][lane];
#pragma unroll
    for (int j = 0; j < WIDTH / 8; ++j) {
      const float4 more = sums[other][j][lane];
      partial.sums[j][0] += more.x, partial.sums[j][1] += more.y, partial.sums[j][2] += more.z,
          partial.sums[j][3] += more.w;
    }
  }
}

extern "C" __global__ __launch_bounds__(WARPS * 32) void matrix_attention(const half* queries, const half* keys,
                                                                          const half* values, half* output) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int head = blockIdx.x / BLOCKS_IN_HEAD % HEADS, picture = blockIdx.x / (BLOCKS_IN_HEAD * HEADS);
  const int first_row = (blockIdx.x % BLOCKS_IN_HEAD * (WARPS / SPLIT) + warp / SPLIT) * 16 + lane / 4;
  await_inputs();

  LanePart<DEPTH> own[2];
#pragma unroll
  for (int row = 0; row < 2; ++row)
    own[row].load(queries + Queries::offset(picture, head, min(first_row + 8 * row, ROWS - 1)));
  Partial partial{{-infinity(), -infinity()}};
#pragma unroll 2
  for (int first = warp % SPLIT * 32; first < COLUMNS; first += SPLIT * 32)
    attend(partial, own, keys + Keys::offset(picture, head, 0), values + Values::offset(picture, head, 0), first);
  if (SPLIT > 1) merge(partial);
  if (warp % SPLIT != 0) return;

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float inverse = __fdividef(1, Team<4>().sum(partial.total[row]));
#pragma unroll
    for (int block = 0; block < WIDTH / 32; ++block) {
      float run[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) run[i] = partial.sums[block * 4 + i / 2][2 * row + i % 2] * inverse;
      if (first_row + 8 * row < ROWS)
        store_vector(output + Output::offset(picture, head, first_row + 8 * row) + block * 32 + lane % 4 * 8, run);
    }
  }
}
