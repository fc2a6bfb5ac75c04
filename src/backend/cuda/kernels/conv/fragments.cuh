// A tensor core leaves a thread with two of every eight columns, in two rows. Weights are packed with their filters
// permuted (filter_of_column() in tactics/conv_common.cpp), so that those columns are adjacent filters: a run of RUN in
// each block of 4 RUN columns, and a run of 4 in a last block of 16. Results then leave in 16-byte stores.
#pragma once

#include "conv/epilogue.cuh"

// One thread's part of 16 pixels by COLUMNS filters. Its sums are laid out as [COLUMNS / 8][row][2].
// RUN is 8, or 16 where COLUMNS is a multiple of 64.
template <int COLUMNS, int RUN = 8>
struct Fragment {
  static constexpr int WHOLE_BLOCKS = COLUMNS / (4 * RUN), BLOCKS = ceil_div(COLUMNS, 4 * RUN);

  u32 pixels[2];
  int edge_starts[2];  // Set only where there are several EDGES.
  Vector<Addend, RUN> residuals[WHOLE_BLOCKS + 1][2];
  Vector<Addend, 4> tail_residuals[2];

  static INLINE int run_start(int block) {
    return block * 4 * RUN + threadIdx.x % 4 * (block < WHOLE_BLOCKS ? RUN : 4);
  }

  static INLINE void fill_with_bias(float (&sums)[COLUMNS / 2], const float* bias) {
#pragma unroll
    for (int quad = 0; quad < COLUMNS / 16; ++quad) {
      const float4 b = __ldg(reinterpret_cast<const float4*>(bias + run_start(quad * 4 / RUN) + quad * 4 % RUN));
      float* to = sums + quad * 8;
      to[0] = to[2] = b.x, to[1] = to[3] = b.y, to[4] = to[6] = b.z, to[5] = to[7] = b.w;
    }
  }

  INLINE void load_block_residuals(const ConvOperands& operands, int first_filter, int block) {
    const int filter = first_filter + run_start(block);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      if (block < WHOLE_BLOCKS) residuals[block][row] = load_residual<RUN>(operands, pixels[row], filter);
      if (block == WHOLE_BLOCKS) tail_residuals[row] = load_residual<4>(operands, pixels[row], filter);
    }
  }

  INLINE void load_residuals(const ConvOperands& operands, int first_filter) {
#pragma unroll
    for (int block = 0; block < BLOCKS; ++block) load_block_residuals(operands, first_filter, block);
  }

  // BIASED says whether the sums began with fill_with_bias(). With POOLED, the two rows and those of the lanes four
  // apart are a square of pixels, whose maximum goes to pixels[0].
  template <bool BIASED, bool POOLED = false, class Sum>
  INLINE void store_block(const ConvOperands& operands, int first_filter, const Sum* sums, int block) const {
    const int filter = first_filter + run_start(block);
    if (block < WHOLE_BLOCKS) store_runs<BIASED, POOLED>(operands, filter, sums + block * 2 * RUN, residuals[block]);
    if (block == WHOLE_BLOCKS) store_runs<BIASED, POOLED>(operands, filter, sums + block * 2 * RUN, tail_residuals);
  }

  // For sums that began with their bias.
  INLINE void store(const ConvOperands& operands, int first_filter, const float (&sums)[COLUMNS / 2]) const {
#pragma unroll
    for (int block = 0; block < BLOCKS; ++block) store_block<true>(operands, first_filter, sums, block);
  }

 private:
  template <bool BIASED, bool POOLED, class Sum, int LENGTH>
  INLINE void store_runs(const ConvOperands& operands, int filter, const Sum* sums,
                         const Vector<Addend, LENGTH> (&addends)[2]) const {
    float runs[2][LENGTH];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      Sum products[LENGTH];
#pragma unroll
      for (int i = 0; i < LENGTH; ++i) runs[row][i] = products[i] = sums[i / 2 * 4 + row * 2 + i % 2];
      if (!BIASED) add_bias(operands, EDGES > 1 ? edge_starts[row] : 0, filter, products, runs[row]);
      finish_run(operands, filter, runs[row], addends[row]);
    }
#pragma unroll
    for (int i = 0; i < LENGTH * POOLED; ++i) {
      const float higher = fmaxf(runs[0][i], runs[1][i]);
      runs[0][i] = fmaxf(higher, __shfl_xor_sync(WHOLE_WARP, higher, 4));
    }
    store_run(operands, pixels[0], filter, runs[0]);
    if (!POOLED) store_run(operands, pixels[1], filter, runs[1]);
  }
};
