// A thread scores one pair of peaks. Expects N, LIMBS, CAPACITY, threshold(), limb(number, member), the Strideds Peaks
// and Output, and what zoom.cuh does.
#include "vision/zoom.cuh"

INLINE float score_link(const Maps& maps, int picture, int field, float x, float y, float dx, float dy) {
  const float length = sqrtf(dx * dx + dy * dy);
  if (!(length > 1e-6f && length < 1e6f)) return 0;
  const int places = min(max(int(sqrtf(5 * fmaxf(fabsf(dx), fabsf(dy))) + 0.5f), 5), 25);
  float sum = 0;
  int passed = 0;
  // Not 5: NVRTC 13.0 then takes a count between 5 and 25 for a multiple of 5, and runs past it.
#pragma unroll 4
  for (int i = 0; i < places; ++i) {
    const int column = fminf(fmaxf(x + __fdiv_rn(dx * i, places), 0), 1e6f);
    const int row = fminf(fmaxf(y + __fdiv_rn(dy * i, places), 0), 1e6f);
    const float along =
        (zoomed(maps, picture, field, row, column) * dx + zoomed(maps, picture, field + 1, row, column) * dy) / length;
    if (along > threshold()) sum += along, ++passed;
  }
  if (20 * passed > 19 * places) return sum / passed;
  return 150 * length < ZOOM * sqrtf(HEIGHT * WIDTH) ? threshold() : 0;
}

extern "C" __global__ __launch_bounds__(256) void vision_limbs(void* fields, void* found, void* output) {
  await_inputs();
  if (thread_number() >= u64(N) * LIMBS * CAPACITY * CAPACITY) return;
  const u32 pair = thread_number();
  const int b = pair % CAPACITY, a = pair / CAPACITY % CAPACITY, number = pair / (CAPACITY * CAPACITY) % LIMBS;
  const int picture = pair / (LIMBS * CAPACITY * CAPACITY), from = limb(number, 0), to = limb(number, 1);
  const Peaks peaks(found);
  const Output scores(output);
  float score = 0;
  if (peaks(picture, from, a, 4) > 0 && peaks(picture, to, b, 4) > 0) {
    const float x = peaks(picture, from, a, 0), y = peaks(picture, from, a, 1);
    score = score_link(Maps(fields), picture, limb(number, 2), x, y, peaks(picture, to, b, 0) - x,
                       peaks(picture, to, b, 1) - y);
  }
  scores(picture, number, a, b) = score;
}
