// graph/ops/letterbox.cpp, bit for bit. A thread makes one pixel.
// Expects N, HEIGHT, WIDTH, BGR, FILL, scaled(channel, byte), Out, Output (a Pixels) and CHANNEL_STRIDE.
struct Frame {
  const u8* pixels;
  int width, height, pitch, pixel_bytes, channel_offsets[3], left, top, resized_width, resized_height, unused;
};

// The two source pixels that a resized one blends, with weights in 2048ths.
struct Taps {
  int first, second, first_weight, second_weight;

  INLINE Taps(int i, int source_size, int resized_size, bool edge_takes_all) {
    // Each operation rounds on its own, as on the host: a fused multiply-add could move a weight by one.
    const double step = 1 / (double(resized_size) / source_size);
    const float position = __dadd_rn(__dmul_rn(i + 0.5, step), -0.5);
    const int below = floorf(position);
    const float fraction = edge_takes_all && (below < 0 || below >= source_size - 1) ? 0 : position - below;
    first = min(max(below, 0), source_size - 1);
    second = min(max(below + 1, 0), source_size - 1);
    first_weight = __float2int_rn((1 - fraction) * 2048);
    second_weight = __float2int_rn(fraction * 2048);
  }
};

extern "C" __global__ __launch_bounds__(256) void vision_letterbox(const Frame* frames, Out* output) {
  const u32 pixel = thread_number();
  await_inputs();
  if (pixel >= u32(N) * HEIGHT * WIDTH) return;
  const Frame frame = frames[pixel / (HEIGHT * WIDTH)];
  const int x = int(pixel % WIDTH) - frame.left, y = int(pixel / WIDTH % HEIGHT) - frame.top;

  int bytes[3] = {FILL, FILL, FILL};
  if (x >= 0 && x < frame.resized_width && y >= 0 && y < frame.resized_height) {
    const Taps column(x, frame.width, frame.resized_width, true), row(y, frame.height, frame.resized_height, false);
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const auto along_row = [&](int source_y) {
        const u8* line = frame.pixels + i64(source_y) * frame.pitch + frame.channel_offsets[BGR ? 2 - c : c];
        return line[column.first * frame.pixel_bytes] * column.first_weight +
               line[column.second * frame.pixel_bytes] * column.second_weight;
      };
      const int upper = row.first_weight * (along_row(row.first) >> 4) >> 16;
      const int lower = row.second_weight * (along_row(row.second) >> 4) >> 16;
      bytes[c] = (upper + lower + 2) >> 2;
    }
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) output[Output::offset(pixel) + c * i64(CHANNEL_STRIDE)] = scaled(c, bytes[c]);
}
