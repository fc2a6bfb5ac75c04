// Max pooling of Int8. A thread takes 16 channels of one pixel, which stay packed four to a register. Expects the
// sizes and window of conv/epilogue.cuh, and Input and Output (Pixels).
constexpr u32 RUNS = ceil_div(OC, 16), FOUR_LOWEST = 0x80808080u;

extern "C" __global__ __launch_bounds__(128) void conv_pool_bytes(const u8* input, u8* output) {
  const u32 thread = thread_number(), channel = thread % RUNS * 16, pixel = thread / RUNS;
  const int left = int(pixel % OW) * SW - PW, top = int(pixel / OW % OH) * SH - PH, picture = pixel / (OH * OW);
  await_inputs();
  if (picture >= N) return;

  u32 pooled[4] = {FOUR_LOWEST, FOUR_LOWEST, FOUR_LOWEST, FOUR_LOWEST};
#pragma unroll 32
  for (int tap = 0; tap < KH * KW; ++tap) {
    const int y = top + tap / KW * DH, x = left + tap % KW * DW;
    // With no dilation, a clamped place is within the window too, and taking a pixel twice changes no maximum.
    const bool counts = (DH == 1 || u32(y) < H) && (DW == 1 || u32(x) < W);
    const u8* from = input + Input::offset(picture, min(max(y, 0), H - 1), min(max(x, 0), W - 1)) + channel;
    const Vector<u32, 4> words = load_vector<4>(reinterpret_cast<const u32*>(from));
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (counts) pooled[i] = __vmaxs4(pooled[i], words[i]);
  }
  u8* to = output + Output::offset(pixel) + channel;
  if (channel + 16 <= OC) return store_vector(reinterpret_cast<u32*>(to), pooled);
#pragma unroll
  for (int i = 0; i < OC % 16; ++i) to[i] = pooled[i / 4] >> i % 4 * 8;
}
