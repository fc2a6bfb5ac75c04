// Convolution without tensor cores, in FP32, pairs of halves or INT8. Beyond conv/pipeline.cuh it expects TM and TN, a
// thread's pixels and filters, and FAST_HALVES. A stage's weights are [depth][BN], and for INT8 [depth / 4][BN][4].
#include "conv/pipeline.cuh"

constexpr int THREADS_ACROSS = BN / TN, THREADS_DOWN = BM / TM;

// Each takes one word of both factors.
INLINE void add_product(float& sum, u32 a, u32 b) { sum = fmaf(__uint_as_float(a), __uint_as_float(b), sum); }
INLINE void add_product(int& sum, u32 a, u32 b) {
#if ARCHITECTURE >= 61
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
#endif
}

// Adds a * pair to a pair of sums or, with `first`, starts them.
INLINE void add_products(u32& sums, half a, u32 pair, bool first) {
  if (first) {
    asm("{ .reg .b32 both; mov.b32 both, {%1, %1}; mul.rn.f16x2 %0, both, %2; }" : "=r"(sums) : "h"(a.bits), "r"(pair));
  } else {
    asm("{ .reg .b32 both; mov.b32 both, {%1, %1}; fma.rn.f16x2 %0, both, %2, %0; }"
        : "+r"(sums)
        : "h"(a.bits), "r"(pair));
  }
}

// Splitting the word in PTX, and not with shifts, lets the compiler name the half in an instruction's operand.
template <int N>
INLINE half element(const Vector<half, N>& halves, int i) {
  half low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low.bits), "=h"(high.bits) : "r"(halves.words[i / 2]));
  return i % 2 == 0 ? low : high;
}

// A thread's rows and runs are interleaved with its neighbours', so that a warp reads adjacent banks.
class Core {
 public:
  static constexpr bool IS_OPAQUE = false;
  static constexpr int RUN = sizeof(Factor) == 2 ? TN : 4, ROW_RUNS = TN / RUN, RUNS = TM * ROW_RUNS;

  static INLINE bool has(int) { return true; }
  static INLINE int row(int i) { return thread_in_team() / THREADS_ACROSS + i / ROW_RUNS * THREADS_DOWN; }
  static INLINE int column(int i) { return (thread_in_team() % THREADS_ACROSS + i % ROW_RUNS * THREADS_ACROSS) * RUN; }

  INLINE void take(int i, Sum (&run)[RUN]) const {
#pragma unroll
    for (int j = 0; j < RUN; ++j) run[j] = sums_[i / ROW_RUNS][i % ROW_RUNS * RUN + j];
  }
  INLINE void spill() const { spill_runs(*this); }

  INLINE void multiply(int stage) {
    const uint4* first = stages + stage;
    multiply(first + row_start(row(0)) + team() * TEAM_UNITS, first + PIXEL_ROOM + team() * TEAM_UNITS * BN,
             Flag<sizeof(Factor) == 2>{});
  }

 private:
  INLINE void multiply(const uint4* pixels, const uint4* weights, Flag<false>) {
    constexpr int UNROLLED = TM * TN < 64 ? 2 : 1;
#pragma unroll UNROLLED
    for (int unit = 0; unit < TEAM_UNITS; ++unit) {
      Vector<u32, 4> a[TM];
#pragma unroll
      for (int i = 0; i < TM; ++i) a[i] = load_vector<4>(&pixels[row_start(i * THREADS_DOWN) + unit].x);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int run = 0; run < TN / 4; ++run) {
          const Vector<u32, 4> b = load_vector<4>(&weights[unit * BN].x + k * BN + column(run));
#pragma unroll
          for (int i = 0; i < TM * 4; ++i) add_product(sums_[i / 4][run * 4 + i % 4], a[i / 4][k], b[i % 4]);
        }
      }
    }
  }

  // Sums stay in halves for only 8 terms, and are then added in FP32. That keeps their error at about twice that of
  // rounding the result, however deep the layer.
  INLINE void multiply(const uint4* pixels, const uint4* weights, Flag<true>) {
#pragma unroll 2
    for (int unit = 0; unit < TEAM_UNITS; ++unit) {
      Vector<half, TN> partial[TM];
      Vector<half, 8> a[TM];
#pragma unroll
      for (int i = 0; i < TM; ++i) a[i] = load_vector<8>(halves(pixels + row_start(i * THREADS_DOWN) + unit));
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        const Vector<half, TN> b = load_vector<TN>(halves(weights + unit * BN) + k * BN + column(0));
#pragma unroll
        for (int i = 0; i < TM * TN; ++i) {
          const int m = i / TN, n = i % TN;
          if (!FAST_HALVES) sums_[m][n] += element(a[m], k) * element(b, n);
          if (FAST_HALVES && n % 2 == 0)
            add_products(partial[m].words[n / 2], element(a[m], k), b.words[n / 2], k == 0);
        }
      }
#pragma unroll
      for (int i = 0; i < FAST_HALVES * TM * TN; ++i) sums_[i / TN][i % TN] += element(partial[i / TN], i % TN);
    }
  }

  static INLINE const half* halves(const uint4* units) { return reinterpret_cast<const half*>(units); }

  Sum sums_[TM][TN] = {};
};

extern "C" __global__ __launch_bounds__(THREADS) void conv_simt(const In* input, const uint4* weights,
                                                                const ConvOperands operands) {
  convolve<Core>(input, weights, operands);
}
