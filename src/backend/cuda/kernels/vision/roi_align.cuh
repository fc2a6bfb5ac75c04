// A thread takes one output element. Expects ROWS, what plane.cuh does, PICTURES, PICTURE_STRIDE, BINS_ACROSS,
// BINS_DOWN, SAMPLES, MOST_SAMPLES, MAXIMUM, AT_LEAST_A_PIXEL, and the Rows Plane (of the first picture), Corners,
// Picture, Bin (its number, in a table) and Output.
#include "common/plane.cuh"

// A box's bins along one axis.
struct Bins {
  float start, size;
  int samples;

  INLINE Bins(float from, float to, int count)
      : start(from),
        size((AT_LEAST_A_PIXEL ? fmaxf(to - from, 1) : to - from) / count),
        samples(SAMPLES > 0 ? SAMPLES : int(fminf(fmaxf(ceilf(size), 0), MOST_SAMPLES))) {}

  INLINE float place(int bin, int sample) const {
    return start + __fmul_rn(bin, size) + (sample + 0.5f) * size / samples;
  }
};

extern "C" __global__ __launch_bounds__(256) void vision_roi_align(void* pictures, void* boxes, void* numbers,
                                                                   void* bin_numbers, void* output) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  const Corners corners(boxes, thread_number());
  const Bins across(corners[0], corners[2], BINS_ACROSS), down(corners[1], corners[3], BINS_DOWN);
  const int bin = Bin(bin_numbers, thread_number())[0];
  const i64 picture = min(max(Picture(numbers, thread_number())[0], 0ll), PICTURES - 1ll);
  const auto* plane = Plane(pictures, thread_number()).first + picture * PICTURE_STRIDE;

  const int count = across.samples * down.samples;
  float result = MAXIMUM && count > 0 ? -infinity() : 0;
  for (int row = 0; row < down.samples; ++row) {
    for (int column = 0; column < across.samples; ++column) {
      const float x = across.place(bin % BINS_ACROSS, column), y = down.place(bin / BINS_ACROSS, row);
      const Around around(plane, fminf(fmaxf(x, 0), WIDTH - 1), fminf(fmaxf(y, 0), HEIGHT - 1));
      const bool inside = x >= -1 && x <= WIDTH && y >= -1 && y <= HEIGHT;
      result = MAXIMUM ? fmaxf(result, inside ? around.highest() : 0) : result + (inside ? around.sum() : 0);
    }
  }
  Output(output, thread_number())[0] = MAXIMUM ? result : result / max(count, 1);
}
