// graph/ops/letterbox.cpp, bit for bit. A thread makes one pixel.
// Expects N, HEIGHT, WIDTH, BGR, FILL, scaled(channel, byte), Out, Output (a Pixels) and CHANNEL_STRIDE.
struct Frame {
  const u8* pixels;
  int width, height, pitch, pixel_bytes, channel_offsets[3], left, top, resized_width, resized_height, phase;
  const u8* chroma;
  int black, luma, red_v, green_u, green_v, blue_u;
};
static_assert(sizeof(Frame) == 88, "");

// One colour of a pixel: 0 for red, 1 for green and 2 for blue.
template <bool NV12>
INLINE int colour_at(const Frame& frame, int x, int y, int colour) {
  const u8* line = frame.pixels + i64(y) * frame.pitch;
  if (!NV12) return (line + frame.channel_offsets[colour])[x * frame.pixel_bytes];
  const u8* pair = frame.chroma + i64((y + (frame.phase >> 1)) >> 1) * frame.pitch + ((x + (frame.phase & 1)) & ~1);
  const int u = pair[0] - 128, v = pair[1] - 128;
  const int tint = colour == 0   ? frame.red_v * v
                   : colour == 1 ? frame.green_u * u + frame.green_v * v
                                 : frame.blue_u * u;
  return min(max((max(line[x] - frame.black, 0) * frame.luma + (1 << 19) + tint) >> 20, 0), 255);
}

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

template <bool NV12>
INLINE void blend(const Frame& frame, const Taps& column, const Taps& row, int (&bytes)[3]) {
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const auto along_row = [&](int y) {
      return colour_at<NV12>(frame, column.first, y, BGR ? 2 - c : c) * column.first_weight +
             colour_at<NV12>(frame, column.second, y, BGR ? 2 - c : c) * column.second_weight;
    };
    const int upper = row.first_weight * (along_row(row.first) >> 4) >> 16;
    const int lower = row.second_weight * (along_row(row.second) >> 4) >> 16;
    bytes[c] = (upper + lower + 2) >> 2;
  }
}

extern "C" __global__ __launch_bounds__(256) void vision_letterbox(const Frame* frames, Out* output) {
  const u32 pixel = thread_number();
  await_inputs();
  if (pixel >= u32(N) * HEIGHT * WIDTH) return;
  const Frame frame = frames[pixel / (HEIGHT * WIDTH)];
  const int x = int(pixel % WIDTH) - frame.left, y = int(pixel / WIDTH % HEIGHT) - frame.top;

  int bytes[3] = {FILL, FILL, FILL};
  if (x >= 0 && x < frame.resized_width && y >= 0 && y < frame.resized_height) {
    const Taps column(x, frame.width, frame.resized_width, true), row(y, frame.height, frame.resized_height, false);
    frame.chroma != nullptr ? blend<true>(frame, column, row, bytes) : blend<false>(frame, column, row, bytes);
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) output[Output::offset(pixel) + c * i64(CHANNEL_STRIDE)] = scaled(c, bytes[c]);
}
