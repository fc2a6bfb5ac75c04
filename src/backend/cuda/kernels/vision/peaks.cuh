// A warp takes one coarse pixel. Expects N, PARTS, threshold(), Output (a Strided), and what zoom.cuh does.
#include "vision/zoom.cuh"

INLINE bool holds(int y, int x, int margin) {
  return y >= margin && x >= margin && y < HEIGHT * ZOOM - margin && x < WIDTH * ZOOM - margin;
}

extern "C" __global__ __launch_bounds__(256) void vision_peaks(void* input, void* output) {
  constexpr int SIDE = ZOOM + 2, CELLS = HEIGHT * WIDTH, NONE = ZOOM * ZOOM;
  __shared__ float tiles[256 / 32][SIDE * SIDE];
  const Team<32> team;
  await_inputs();
  if (team.row >= u64(N) * PARTS * CELLS) return;
  const Maps maps(input);
  const int plane = team.row / CELLS, cell = team.row % CELLS, picture = plane / PARTS, part = plane % PARTS;
  const int top = cell / WIDTH * ZOOM, left = cell % WIDTH * ZOOM;

  // The weights' magnitudes add up to less than 2, so most coarse pixels need no closer look.
  const int near = min(team.lane, 24);
  const float sample = coarse(maps, picture, part, top / ZOOM - 2 + near / 5, left / ZOOM - 2 + near % 5);
  float height = threshold();
  int best = NONE;
  if (__any_sync(WHOLE_WARP, 2 * fabsf(sample) > threshold())) {
    // One copy of the code makes every pixel, so that neighbouring warps agree to the bit on which is higher.
    float* tile = tiles[threadIdx.x / 32];
#pragma unroll 1
    for (int i = team.lane; i < SIDE * SIDE; i += 32)
      tile[i] = zoomed(maps, picture, part, top - 1 + i / SIDE, left - 1 + i % SIDE);
    __syncwarp();
    for (int i = team.lane; i < ZOOM * ZOOM; i += 32) {
      const float* pixel = tile + (i / ZOOM + 1) * SIDE + i % ZOOM + 1;
      const auto stands_out = [&](int step) { return *pixel > pixel[-step] && *pixel >= pixel[step]; };
      if (*pixel > height && holds(top + i / ZOOM, left + i % ZOOM, 1) && stands_out(1) && stands_out(SIDE - 1) &&
          stands_out(SIDE) && stands_out(SIDE + 1))
        height = *pixel, best = i;
    }
    const float own = height;
    height = team.reduce(own, [](float a, float b) { return fmaxf(a, b); });
    best = team.reduce(own == height ? best : NONE, [](int a, int b) { return min(a, b); });
  }

  float peak_x = 0, peak_y = 0;
  if (best != NONE) {
    const int y = top + best / ZOOM, x = left + best % ZOOM;
    float total = 0, across = 0, down = 0;
    for (int i = team.lane; i < 49; i += 32) {
      const int dy = i / 7 - 3, dx = i % 7 - 3;
      const float value = holds(y + dy, x + dx, 0) ? fmaxf(zoomed(maps, picture, part, y + dy, x + dx), 0) : 0;
      total += value, across += value * dx, down += value * dy;
    }
    total = team.sum(total);
    peak_x = x + 0.5f + team.sum(across) / total;
    peak_y = y + 0.5f + team.sum(down) / total;
  }
  const int field = team.lane;
  const Output rows(output);
  if (field < 6)
    rows(plane, cell, field) = field < 4                    ? (field % 2 == 0 ? peak_x : peak_y)
                               : field == 4 && best != NONE ? height
                                                            : 0.f;
}
