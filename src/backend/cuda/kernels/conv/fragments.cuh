// A tensor core leaves a thread with two of every eight columns, in two rows. Weights are packed with their filters
// permuted (filter_of_column() in tactics/conv_common.cpp), so that those columns are adjacent filters: a run of 8 in
// each block of 32 columns, and a run of 4 in a last block of 16. Results then leave in 16-byte stores.
#pragma once

#include "conv/epilogue.cuh"

// One thread's part of 16 pixels by COLUMNS filters. Its sums are laid out as [COLUMNS / 8][row][2].
template <int COLUMNS>
struct Fragment {
  static constexpr int BLOCKS = COLUMNS / 32;
  static constexpr bool HAS_TAIL = COLUMNS % 32 != 0;

  u32 pixels[2];
  Vector<Out, 8> residuals[2][BLOCKS + 1];
  Vector<Out, 4> tail_residuals[2];

  static INLINE int run_start(int block) { return block * 32 + threadIdx.x % 4 * (block < BLOCKS ? 8 : 4); }

  static INLINE void fill_with_bias(float (&sums)[COLUMNS / 2], const float* bias) {
#pragma unroll
    for (int quad = 0; quad < COLUMNS / 16; ++quad) {
      const float4 b = __ldg(reinterpret_cast<const float4*>(bias + run_start(quad / 2) + quad % 2 * 4));
      float* to = sums + quad * 8;
      to[0] = to[2] = b.x, to[1] = to[3] = b.y, to[4] = to[6] = b.z, to[5] = to[7] = b.w;
    }
  }

  INLINE void load_residuals(const ConvOperands& operands, int first_filter) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int block = 0; block < BLOCKS; ++block)
        residuals[row][block] = load_residual<8>(operands, pixels[row], first_filter + run_start(block));
      if (HAS_TAIL) tail_residuals[row] = load_residual<4>(operands, pixels[row], first_filter + run_start(BLOCKS));
    }
  }

  INLINE void store(const ConvOperands& operands, int first_filter, const float (&sums)[COLUMNS / 2]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int block = 0; block < BLOCKS; ++block)
        store_run(operands, first_filter, sums, row, block, residuals[row][block]);
      if (HAS_TAIL) store_run(operands, first_filter, sums, row, BLOCKS, tail_residuals[row]);
    }
  }

 private:
  template <int RUN>
  INLINE void store_run(const ConvOperands& operands, int first_filter, const float* sums, int row, int block,
                        const Vector<Out, RUN>& residual) const {
    float run[RUN];
#pragma unroll
    for (int i = 0; i < RUN; ++i) run[i] = sums[block * 16 + i / 2 * 4 + row * 2 + i % 2];
    finish_and_store(operands, pixels[row], first_filter + run_start(block), run, residual);
  }
};
