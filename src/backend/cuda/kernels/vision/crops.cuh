// A thread makes one element. Expects CROPS, COUNT (of a picture's boxes), CHANNELS, SIDE, HEIGHT, WIDTH, outside(),
// and the Strideds Pictures, Boxes and Output.
struct Cover {
  float low, high;

  INLINE Cover(float start, float step, int i, int size)
      : low(fminf(fmaxf(start + step * i, 0), size)), high(fminf(fmaxf(start + step * (i + 1), 0), size)) {}
  INLINE float share(int pixel) const { return fminf(high, pixel + 1) - fmaxf(low, pixel); }
};

extern "C" __global__ __launch_bounds__(256) void vision_crops(void* input, void* corners, void* output) {
  await_inputs();
  if (thread_number() >= u64(CROPS) * CHANNELS * SIDE * SIDE) return;
  const u32 element = thread_number();
  const int i = element % SIDE, j = element / SIDE % SIDE, channel = element / (SIDE * SIDE) % CHANNELS;
  const int crop = element / (CHANNELS * SIDE * SIDE), picture = crop / COUNT, box = crop % COUNT;
  const Pictures pictures(input);
  const Boxes boxes(corners);
  const Output crops(output);
  const float left = boxes(picture, box, 0), top = boxes(picture, box, 1);
  const float across = (boxes(picture, box, 2) - left) / SIDE, down = (boxes(picture, box, 3) - top) / SIDE;
  float mean = 0;
  if (across > 1e-6f && down > 1e-6f && across < 1e9f && down < 1e9f) {
    const Cover column(left, across, i, WIDTH), row(top, down, j, HEIGHT);
    for (int y = row.low; y < row.high; ++y)
      for (int x = column.low; x < column.high; ++x)
        mean += row.share(y) * column.share(x) * (float(pictures(picture, channel, y, x)) - outside());
    mean /= across * down;
  }
  crops(crop, channel, j, i) = outside() + mean;
}
