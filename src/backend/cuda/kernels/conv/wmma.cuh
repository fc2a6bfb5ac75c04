// FP16 convolution on Volta's tensor cores (sm_70 and sm_72), through wmma. Beyond conv/pipeline.cuh it expects TM and
// TN, a warp's pixels and filters. A stage's weights are [pair of units][BN][32 bytes].
#include "conv/pipeline.cuh"

// A lane's part of a 16x16 matrix. Which elements those are is not specified, so results leave through shared memory.
struct Halves {
  u32 words[8];
};

#define EIGHT(constraint, x)                                                                                  \
  constraint(x[0]), constraint(x[1]), constraint(x[2]), constraint(x[3]), constraint(x[4]), constraint(x[5]), \
      constraint(x[6]), constraint(x[7])

class Core {
 public:
  static constexpr bool IS_OPAQUE = true;

  INLINE void multiply(int stage) {
#pragma unroll
    for (int unit = 0; unit < TEAM_UNITS; unit += 2) {
      Halves a[TM / 16], b[TN / 16];
#pragma unroll
      for (int i = 0; i < TM / 16; ++i)
        asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8], %9;"
                     : EIGHT("=r", a[i].words)
                     : "r"(pixels_ + 16 * (stage + row_start(16 * i) + unit)), "r"(PITCH * UNIT)
                     : "memory");
#pragma unroll
      for (int j = 0; j < TN / 16; ++j)
        asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8], %9;"
                     : EIGHT("=r", b[j].words)
                     : "r"(weights_ + 16 * (stage + unit * BN + 32 * j)), "r"(16)
                     : "memory");
#pragma unroll
      for (int i = 0; i < TM / 16; ++i)
#pragma unroll
        for (int j = 0; j < TN / 16; ++j)
          asm volatile(
              "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, "
              "{%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}, "
              "{%0, %1, %2, %3, %4, %5, %6, %7};"
              : EIGHT("+f", sums_[i][j])
              : EIGHT("r", a[i].words), EIGHT("r", b[j].words));
    }
  }

  INLINE void spill() const {
#pragma unroll
    for (int i = 0; i < TM / 16; ++i)
#pragma unroll
      for (int j = 0; j < TN / 16; ++j)
        asm volatile(
            "wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%8], {%0, %1, %2, %3, %4, %5, %6, %7}, %9;"
            :
            : EIGHT("f", sums_[i][j]),
              "r"(shared_address(stages) + 4 * plane_index(team(), first_row() + 16 * i, first_column() + 16 * j)),
              "r"(PLANE_PITCH)
            : "memory");
  }

 private:
  static INLINE u32 first_row() { return thread_in_team() / 32 / (BN / TN) * TM; }
  static INLINE u32 first_column() { return thread_in_team() / 32 % (BN / TN) * TN; }

  u32 pixels_ = shared_address(stages) + 16 * (row_start(first_row()) + team() * TEAM_UNITS);
  u32 weights_ = shared_address(stages) + 16 * (PIXEL_ROOM + team() * TEAM_UNITS * BN + 2 * first_column());
  float sums_[TM / 16][TN / 16][8] = {};
};

extern "C" __global__ __launch_bounds__(THREADS) void conv_wmma(const In* input, const uint4* weights,
                                                                const ConvOperands operands) {
  convolve<Core>(input, weights, operands);
}
