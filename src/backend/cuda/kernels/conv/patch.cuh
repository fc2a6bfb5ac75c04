// A rectangle of a stem's picture, on its way through a warp group's registers to pixels of four halves in shared
// memory. Beyond conv/epilogue.cuh it expects Input and CHANNEL_STRIDE, the pictures' layout.
#pragma once

#include "conv/epilogue.cuh"

template <int HEIGHT, int WIDTH>
struct Patch {
  static constexpr int THREADS = 128, ROUNDS = ceil_div(HEIGHT * WIDTH, THREADS), STORED_PIXELS = ROUNDS * THREADS;

  In pixels[ROUNDS][IC];

  // From the corner of the window of this output, which may lie outside the picture.
  INLINE void fetch(const In* input, int picture, int output_y, int output_x) {
    const int top = output_y * SH - PH, left = output_x * SW - PW;
    input += Input::offset(picture, top, left);
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      const u32 i = round * THREADS + threadIdx.x, y = i / WIDTH, x = i % WIDTH;
      const bool inside = y < HEIGHT && top + y < H && left + x < W;
#pragma unroll
      for (int c = 0; c < IC; ++c)
        pixels[round][c] = inside ? input[Input::offset(0, y, x) + c * i64(CHANNEL_STRIDE)] : In(0);
    }
  }

  INLINE void store(uint2* to) const {
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
      const auto channel = [&](int c) { return c < IC ? float(pixels[round][c < IC ? c : 0]) : 0; };
      to[round * THREADS + threadIdx.x] = {pack_halves(channel(0), channel(1)), pack_halves(channel(2), channel(3))};
    }
  }
};
