// LEVELS max pools in a row that keep the picture's size, each with an output. A block holds RUNS times 16 bytes of
// every pixel of one picture in shared memory. Expects the sizes and window of conv/epilogue.cuh, T, Input, THREADS
// and destination(outputs, level, pixel).
#include "common/maximum.cuh"

constexpr int RUN = 16 / sizeof(T), CELLS = H * W * RUNS, SLICES = OC / (RUN * RUNS);
using Cell = Vector<T, RUN>;

struct Outputs {
  T* levels[LEVELS];
};

// Along an axis of SIZE cells that lie STEP apart, around the one at `position`.
template <int TAPS, int PAD, int SIZE, int STEP>
INLINE Cell highest_around(const Cell* centre, int position) {
  Cell highest = *centre;
#pragma unroll
  for (int tap = -PAD; tap < TAPS - PAD; ++tap)
    if (tap != 0) raise(highest, centre[u32(position + tap) < SIZE ? tap * STEP : 0]);
  return highest;
}

extern "C" __global__ __launch_bounds__(THREADS) void conv_pyramid(const T* input, const Outputs outputs) {
  __shared__ Cell cells[CELLS], across[CELLS];
  const u32 first_pixel = blockIdx.x / SLICES * (H * W);
  const int channel = (blockIdx.x % SLICES * RUNS + threadIdx.x % RUNS) * RUN;
  await_inputs();
#pragma unroll
  for (u32 i = threadIdx.x; i < CELLS; i += THREADS)
    cells[i] = load_vector<RUN>(input + Input::offset(first_pixel + i / RUNS) + channel);

#pragma unroll
  for (int level = 0; level < LEVELS; ++level) {
    __syncthreads();
    for (u32 i = threadIdx.x; i < CELLS; i += THREADS)
      across[i] = highest_around<KW, PW, W, RUNS>(cells + i, i / RUNS % W);
    __syncthreads();
    for (u32 i = threadIdx.x; i < CELLS; i += THREADS) {
      const Cell highest = highest_around<KH, PH, H, W * RUNS>(across + i, i / (W * RUNS));
      cells[i] = *reinterpret_cast<Cell*>(destination(outputs.levels, level, first_pixel + i / RUNS) + channel) =
          highest;
    }
  }
}
