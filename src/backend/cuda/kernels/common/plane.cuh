// Reads one channel of a picture between its pixels. Expects HEIGHT, WIDTH, ROW_STRIDE and COLUMN_STRIDE.
#pragma once

#include "common/numbers.cuh"

// The four pixels around a point, each times its weight. Those outside the picture count as 0.
struct Around {
  float terms[4];

  // Every address is made inside the picture, NaN's too. Choosing between an address and 0 faulted on an H100.
  static INLINE int nearest(float place, int size) { return fminf(fmaxf(place, 0), size - 1); }

  template <class T>
  INLINE Around(const T* plane, float x, float y) {
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const float column = floorf(x) + corner % 2, row = floorf(y) + corner / 2;
      const float weight = (1 - fabsf(x - column)) * (1 - fabsf(y - row));
      const bool counts = weight > 0 && column >= 0 && column < WIDTH && row >= 0 && row < HEIGHT;
      const float pixel = plane[nearest(row, HEIGHT) * i64(ROW_STRIDE) + nearest(column, WIDTH) * i64(COLUMN_STRIDE)];
      terms[corner] = counts ? weight * pixel : 0;
    }
  }

  INLINE float sum() const { return terms[0] + terms[1] + terms[2] + terms[3]; }
  INLINE float highest() const { return fmaxf(fmaxf(terms[0], terms[1]), fmaxf(terms[2], terms[3])); }
};
