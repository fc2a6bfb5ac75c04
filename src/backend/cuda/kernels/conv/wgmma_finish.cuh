// What conv/wgmma.cuh does with a tile's sums: any further 1x1 layers, then the epilogue. It expects
//   RUN, LAST_BN     the epilogue's run; with links, how many of the last layer's filters are computed at a time
//   MIDDLE_BN        with two links, the columns of the first
//   activate(layer, sum)   for each layer but the last
// A link's weights follow the bias of the layer before it. Only the last layer's filters are permuted.
#pragma once

#include "conv/fragments.cuh"
#include "conv/wgmma_layout.cuh"

// Residuals wait in registers during the products, as far as there is room. The rest load as sums make way.
template <int COUNT, int COLUMNS>
struct Stores {
  using Part = Fragment<COLUMNS, RUN>;
  static constexpr int EARLY_BLOCKS = 64 / (COUNT * RUN * sizeof(Addend));  // 32 registers.

  Part parts[COUNT];

  INLINE void load_residuals(const ConvOperands& operands, int filter, int first_block, int blocks) {
#pragma unroll
    for (int block = first_block; block < first_block + blocks; ++block)
#pragma unroll
      for (int i = 0; i < COUNT; ++i)
        if (block < Part::BLOCKS) parts[i].load_block_residuals(operands, filter, block);
  }

  INLINE void prepare(const ConvOperands& operands, int filter) { load_residuals(operands, filter, 0, EARLY_BLOCKS); }

  template <class Number>
  INLINE void finish(const ConvOperands& operands, int filter, const Number (&sums)[COUNT][COLUMNS / 2]) {
#pragma unroll
    for (int block = 0; block < Part::BLOCKS; ++block) {
#pragma unroll
      for (int i = 0; i < COUNT; ++i) parts[i].template store_block<false, POOLED>(operands, filter, sums[i], block);
      load_residuals(operands, filter, EARLY_BLOCKS + 2 * block, 2);
    }
  }
};

// Finished sums have just the layout in which a product takes its left operand from registers.
template <int COUNT>
INLINE void to_operand(int layer, const float (&sums)[COUNT], const char* bias, u32 (&pairs)[COUNT / 8][4]) {
#pragma unroll
  for (int i = 0; i < COUNT / 2; ++i) {
    const float2 b = reinterpret_cast<const float2*>(bias)[i / 2 * 4 + threadIdx.x % 4];
    pairs[i / 4][i % 4] = pack_halves(activate(layer, sums[2 * i] + b.x), activate(layer, sums[2 * i + 1] + b.y));
  }
}

// `offset` is that of the layer's bias in shared memory.
template <int LAYER, int COUNT>
INLINE void follow_links(const Shared& shared, const ConvOperands& operands, int offset, const float (&sums)[COUNT],
                         const u32 (&pixels)[2]) {
  constexpr int COLUMNS = 2 * COUNT;
  const int weights = offset + COLUMNS * 4;
  u32 pairs[COUNT / 8][4];
  if constexpr (LAYER + 1 < LINKS) {
    to_operand(LAYER, sums, shared.memory + offset, pairs);
    float next[MIDDLE_BN / 2];
    multiply_from_registers(next, pairs, shared.base + weights);
    follow_links<LAYER + 1>(shared, operands, weights + COLUMNS * MIDDLE_BN * 2, next, pixels);
  } else {
    Stores<1, LAST_BN> stores;
    stores.parts[0].pixels[0] = pixels[0], stores.parts[0].pixels[1] = pixels[1];
    to_operand(LAYER, sums, shared.memory + offset, pairs);
#pragma unroll 1
    for (int filter = 0; filter < OC; filter += LAST_BN) {
      float last[1][LAST_BN / 2];
      stores.prepare(operands, filter);
      multiply_from_registers(last[0], pairs, shared.base + weights + filter * COLUMNS * 2);
      stores.finish(operands, filter, last);
    }
  }
}
