// Reads one channel of a picture between its pixels. Expects HEIGHT, WIDTH, ROW_STRIDE and COLUMN_STRIDE.
#pragma once

#include "common/numbers.cuh"

// The four pixels around a point, each times its weight. Those outside the picture count as 0.
struct Around {
  float terms[4];

  template <class T>
  INLINE Around(const T* plane, float x, float y) {
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const float column = floorf(x) + corner % 2, row = floorf(y) + corner / 2;
      const float weight = (1 - fabsf(x - column)) * (1 - fabsf(y - row));
      const bool counts = weight > 0 && column >= 0 && column < WIDTH && row >= 0 && row < HEIGHT;
      const float pixel = plane[counts ? int(row) * i64(ROW_STRIDE) + int(column) * i64(COLUMN_STRIDE) : 0];
      terms[corner] = counts ? weight * pixel : 0;
    }
  }

  INLINE float sum() const { return terms[0] + terms[1] + terms[2] + terms[3]; }
  INLINE float highest() const { return fmaxf(fmaxf(terms[0], terms[1]), fmaxf(terms[2], terms[3])); }
};
