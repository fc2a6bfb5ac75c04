// A block takes one row, and a thread a run of it at a time. Expects THREADS, SIZE, RUN (up to 32), and the Rows Flags,
// Positions and Count.
#include "common/ranking.cuh"

extern "C" __global__ __launch_bounds__(1024) void rows_find_true(void* input, void* output, void* counts) {
  await_inputs();
  const Flags flags(input, blockIdx.x);
  const Positions positions(output, blockIdx.x);
  int count = 0;
  for (u32 start = 0; start < SIZE; start += RUN * THREADS) {
    const u32 first = start + RUN * threadIdx.x;
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < RUN; ++i) bits |= u32(flags[min(first + i, u32(SIZE - 1))] && first + i < SIZE) << i;
    int total;
    int slot = count + running_sum(__popc(bits), total) - __popc(bits);
    for (; bits != 0; bits &= bits - 1) positions[slot++] = first + __ffs(bits) - 1;
    count += total;
  }
  for (u32 slot = count + threadIdx.x; slot < SIZE; slot += THREADS) positions[slot] = 0;
  if (threadIdx.x == 0) Count(counts, blockIdx.x)[0] = count;
}
