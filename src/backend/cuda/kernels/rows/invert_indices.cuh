// A block takes one SEGMENT of a row's positions. Expects that, THREADS, SIZE, COUNT, and the Rows Indices and Places.
extern "C" __global__ __launch_bounds__(THREADS) void rows_invert_indices(void* input, void* output) {
  __shared__ int last[SEGMENT];
  constexpr int SEGMENTS = (SIZE - 1) / SEGMENT + 1;
  const i64 first = i64(blockIdx.x % SEGMENTS) * SEGMENT;
  for (int i = threadIdx.x; i < SEGMENT; i += THREADS) last[i] = -1;
  __syncthreads();
  await_inputs();
  const Indices indices(input, blockIdx.x / SEGMENTS);
#pragma unroll 4
  for (u32 i = threadIdx.x; i < COUNT; i += THREADS) {
    const i64 given = indices[i];
    const u64 at = u64(given < 0 ? given + SIZE : given) - first;
    if (at < SEGMENT) atomicMax(&last[at], int(i));
  }
  __syncthreads();
  const Places places(output, blockIdx.x / SEGMENTS);
  for (int i = threadIdx.x; i < SEGMENT && first + i < SIZE; i += THREADS) places[first + i] = last[i];
}
