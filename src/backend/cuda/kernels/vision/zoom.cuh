// Maps read at the fine pixels of graph/ops/skeletons.h. Expects ZOOM, HEIGHT, WIDTH and Maps (a Strided).
#pragma once

struct Taps {
  int below;
  float weights[4];

  INLINE Taps(int fine, int size) {
    const float position = (min(max(fine, 0), size * ZOOM - 1) + 0.5f) / ZOOM - 0.5f;
    below = max(int(floorf(position)), 0);
    const float t = position - below;
    weights[0] = ((-0.5f * t + 1) * t - 0.5f) * t;
    weights[1] = (1.5f * t - 2.5f) * t * t + 1;
    weights[2] = ((-1.5f * t + 2) * t + 0.5f) * t;
    weights[3] = (0.5f * t - 0.5f) * t * t;
  }
};

INLINE float coarse(const Maps& maps, int picture, int channel, int y, int x) {
  return maps(picture, channel, min(max(y, 0), HEIGHT - 1), min(max(x, 0), WIDTH - 1));
}

INLINE float zoomed(const Maps& maps, int picture, int channel, int y, int x) {
  const Taps row(y, HEIGHT), column(x, WIDTH);
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float line = 0;
#pragma unroll
    for (int j = 0; j < 4; ++j)
      line += column.weights[j] * coarse(maps, picture, channel, row.below - 1 + i, column.below - 1 + j);
    sum += row.weights[i] * line;
  }
  return sum;
}
