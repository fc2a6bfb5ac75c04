// A block takes one row. Expects THREADS, SIZE, COUNT, HIGHEST, and the Rows Input, Values and Positions.
#include "common/ranking.cuh"

struct Numbers {
  Input row;

  template <class Visit>
  INLINE void scan(u64 low, u64 high, Visit visit) const {
    constexpr int BATCH = SIZE < 12 * THREADS ? ceil_div(SIZE, THREADS) : 12;  // Loads that are in flight together.
    for (u32 first = threadIdx.x; first < SIZE; first += BATCH * THREADS) {
      float numbers[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) numbers[i] = row[min(first + i * THREADS, u32(SIZE - 1))];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const u64 key = key_of(HIGHEST ? ordered_bits(numbers[i]) : ~ordered_bits(numbers[i]), first + i * THREADS);
        if (first + i * THREADS < SIZE && key >= low && key <= high) visit(key);
      }
    }
  }
};

extern "C" __global__ __launch_bounds__(1024) void rows_top_k(void* input, void* values, void* positions) {
  await_inputs();
  const Input row(input, blockIdx.x);
  Ranking<Numbers> ranking{{row}, 0, SIZE};
  for (int done = 0; done < COUNT;) {
    const int count = min(ranking.next_round(min(COUNT - done, THREADS / 2)), COUNT - done);
    if (threadIdx.x < count) {
      const u32 position = entry_of(round_keys[threadIdx.x]);
      Values(values, blockIdx.x)[done + threadIdx.x] = float(row[position]);
      Positions(positions, blockIdx.x)[done + threadIdx.x] = position;
    }
    done += count;
  }
}
