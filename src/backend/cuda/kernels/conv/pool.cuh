// A thread pools four channels of one pixel. Expects the sizes and window of conv/epilogue.cuh, END_H and END_W
// (where the trailing padding ends), T, Input and Output (Pixels), and IS_MAX and COUNTS_PADDING.
constexpr u32 RUNS = ceil_div(OC, 4);

extern "C" __global__ __launch_bounds__(128) void conv_pool(const T* input, T* output) {
  const u32 thread = thread_number(), channel = thread % RUNS * 4, pixel = thread / RUNS;
  const int left = int(pixel % OW) * SW - PW, top = int(pixel / OW % OH) * SH - PH, picture = pixel / (OH * OW);
  await_inputs();
  if (picture >= N) return;

  const float start = IS_MAX ? -infinity() : 0;
  float pooled[4] = {start, start, start, start};
  int count = 0;
#pragma unroll 32
  for (int tap = 0; tap < KH * KW; ++tap) {
    const int y = top + tap / KW * DH, x = left + tap % KW * DW;
    const bool inside = u32(y) < H && u32(x) < W;
    count += COUNTS_PADDING ? y < END_H && x < END_W : inside;
    // Loading from a clamped place, with no branch, lets all the loads be in flight together.
    const Vector<T, 4> values =
        load_vector<4>(input + Input::offset(picture, min(max(y, 0), H - 1), min(max(x, 0), W - 1)) + channel);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (inside) pooled[i] = IS_MAX ? fmaxf(pooled[i], values[i]) : pooled[i] + values[i];
  }
#pragma unroll
  for (int i = 0; i < 4 * !IS_MAX; ++i) pooled[i] /= max(count, 1);
  store_channels<OC>(output + Output::offset(pixel) + channel, channel, pooled);
}
