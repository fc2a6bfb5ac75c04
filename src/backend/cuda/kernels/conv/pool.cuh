// A thread pools 16 bytes of one pixel's channels. Expects the sizes and window of conv/epilogue.cuh, END_H and END_W
// (where the trailing padding ends), T, Input and Output (Pixels), and IS_MAX and COUNTS_PADDING.
#include "common/maximum.cuh"

constexpr int RUN = 16 / sizeof(T);
constexpr u32 RUNS = ceil_div(OC, RUN);

extern "C" __global__ __launch_bounds__(128) void conv_pool(const T* input, T* output) {
  const u32 thread = thread_number(), channel = thread % RUNS * RUN, pixel = thread / RUNS;
  const int left = int(pixel % OW) * SW - PW, top = int(pixel / OW % OH) * SH - PH, picture = pixel / (OH * OW);
  await_inputs();
  if (picture >= N) return;

  Vector<T, RUN> highest = lowest_vector<T>();
  float pooled[RUN] = {};
  int count = 0;
#pragma unroll 32
  for (int tap = 0; tap < KH * KW; ++tap) {
    const int y = top + tap / KW * DH, x = left + tap % KW * DW;
    const bool inside = u32(y) < H && u32(x) < W;
    count += COUNTS_PADDING ? y < END_H && x < END_W : inside;
    // Loading from a clamped place, with no branch, lets all the loads be in flight together.
    const Vector<T, RUN> values =
        load_vector<RUN>(input + Input::offset(picture, min(max(y, 0), H - 1), min(max(x, 0), W - 1)) + channel);
    if (IS_MAX && (inside || DH * DW == 1)) raise(highest, values);  // Without gaps, that place is in the window too.
#pragma unroll
    for (int i = 0; i < RUN * !IS_MAX; ++i)
      if (inside) pooled[i] += values[i];
  }
  T* to = output + Output::offset(pixel) + channel;
  if (IS_MAX && OC % RUN == 0) {
    *reinterpret_cast<Vector<T, RUN>*>(to) = highest;
    return;
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) pooled[i] = IS_MAX ? real_at(highest, i) : pooled[i] / max(count, 1);
  store_channels<OC>(to, channel, pooled);
}
