// The warp-level tensor-core product, from sm_75. With g = lane / 4 and t = lane % 4, a lane holds
//   a[0..3]  rows g, g + 8, g, g + 8 at k = 2t, 2t, 2t + 8, 2t + 8 and the k after each;
//   b0, b1   column g at k = 2t and 2t + 8, and the k after each;
//   sums     rows g, g, g + 8, g + 8 at columns 2t, 2t + 1, 2t, 2t + 1.
#pragma once

#include "common/numbers.cuh"

INLINE void mma_16x8x16(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if ARCHITECTURE >= 80
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int i = 0; i < 2; ++i)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
#endif
}

// The same for signed bytes, of which each word holds twice as many along k.
INLINE void mma_16x8x32(int (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if ARCHITECTURE >= 80
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
#endif
}

// Of an 8x8 matrix of halves, of which a lane holds row g at columns 2t and 2t + 1.
INLINE u32 transpose_8x8(u32 pair) {
#if ARCHITECTURE >= 80 && __CUDACC_VER_MAJOR__ >= 12
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
#else
  const int lane = threadIdx.x % 32, source = lane % 4 * 8 + lane / 8;
  return __byte_perm(__shfl_sync(WHOLE_WARP, pair, source), __shfl_sync(WHOLE_WARP, pair, source + 4),
                     lane / 4 % 2 == 0 ? 0x5410 : 0x7632);
#endif
}
