// FP16 or INT8 convolution with mma.sync, from sm_75. Beyond conv/pipeline.cuh it expects TM and TN, a warp's pixels
// and filters. A stage's weights are [tap][unit][BN][16 bytes], with the filters permuted as in conv/fragments.cuh.
#include "common/mma.cuh"
#include "conv/pipeline.cuh"

class Core {
 public:
  static constexpr bool IS_OPAQUE = false;
  static constexpr int RUN = TN % 32 == 0 ? 8 : 4, ROW_RUNS = TN / (4 * RUN), RUNS = TM / 8 * ROW_RUNS;

  static INLINE bool has(int) { return true; }
  static INLINE int row(int i) { return first_row() + i / ROW_RUNS * 8 + lane() / 4; }
  static INLINE int column(int i) { return first_column() + (i % ROW_RUNS * 4 + lane() % 4) * RUN; }

  INLINE void take(int i, Sum (&run)[RUN]) const {
    const int eighth = i / ROW_RUNS;
#pragma unroll
    for (int j = 0; j < RUN; ++j) run[j] = sums_[eighth / 2][(i % ROW_RUNS * RUN + j) / 2][eighth % 2 * 2 + j % 2];
  }
  INLINE void spill() const { spill_runs(*this); }

  INLINE void multiply(int stage) {
#pragma unroll
    for (int product = 0; product < TAPS * TEAM_UNITS / 2; ++product) {
      const int tap = product / (TEAM_UNITS / 2), unit = product % (TEAM_UNITS / 2) * 2;
      u32 a[TM / 16][4], b[TN / 16][4];
#pragma unroll
      for (int i = 0; i < TM / 16; ++i)
        load_matrices(a[i], pixels_ + 16 * (stage + row_start(16 * i) + tap_shift(tap) + unit));
#pragma unroll
      for (int j = 0; j < TN / 16; ++j) load_matrices(b[j], weights_ + 16 * (stage + (tap * BK + unit) * BN + 16 * j));
#pragma unroll
      for (int j = 0; j < TN / 8; ++j)
#pragma unroll
        for (int i = 0; i < TM / 16; ++i) add_product(sums_[i][j], a[i], b[j / 2] + j % 2 * 2);
    }
  }

 private:
  static INLINE u32 lane() { return threadIdx.x % 32; }
  static INLINE u32 first_row() { return thread_in_team() / 32 / (BN / TN) * TM; }
  static INLINE u32 first_column() { return thread_in_team() / 32 % (BN / TN) * TN; }

  static INLINE void add_product(float (&sums)[4], const u32 (&a)[4], const u32* b) {
    mma_16x8x16(sums, a, b[0], b[1]);
  }
  static INLINE void add_product(int (&sums)[4], const u32 (&a)[4], const u32* b) { mma_16x8x32(sums, a, b[0], b[1]); }

  // The rows that this lane names to load_matrices(), in the first stage.
  u32 pixels_ =
      shared_address(stages) + 16 * (row_start(first_row() + lane() % 16) + team() * TEAM_UNITS + lane() / 16);
  u32 weights_ = shared_address(stages) + 16 * (PIXEL_ROOM + (team() * TEAM_UNITS + lane() / 8 % 2) * BN +
                                                first_column() + lane() / 16 * 8 + lane() % 8);
  Sum sums_[TM / 16][TN / 8][4] = {};
};

extern "C" __global__ __launch_bounds__(THREADS) void conv_mma(const In* input, const uint4* weights,
                                                               const ConvOperands operands) {
  convolve<Core>(input, weights, operands);
}
