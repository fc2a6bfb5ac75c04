// Maxima of 16 bytes of elements at a time, which stay packed.
#pragma once

#include "common/numbers.cuh"

template <class T>
INLINE Vector<T, 16 / sizeof(T)> lowest_vector() {
  Vector<T, 16 / sizeof(T)> vector;
#pragma unroll
  for (int i = 0; i < 16 / sizeof(T); ++i) vector.set(i, rounded<T>(-infinity()));
  return vector;
}

INLINE void raise(Vector<float, 4>& highest, const Vector<float, 4>& other) {
#pragma unroll
  for (int i = 0; i < 4; ++i) highest.words[i] = fmaxf(highest[i], other[i]);
}

INLINE void raise(Vector<half, 8>& highest, const Vector<half, 8>& other) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#if ARCHITECTURE >= 80
    asm("max.f16x2 %0, %0, %1;" : "+r"(highest.words[i]) : "r"(other.words[i]));
#else
    highest.words[i] = pack_halves(fmaxf(highest[2 * i], other[2 * i]), fmaxf(highest[2 * i + 1], other[2 * i + 1]));
#endif
  }
}

INLINE void raise(Vector<signed char, 16>& highest, const Vector<signed char, 16>& other) {
#pragma unroll
  for (int i = 0; i < 4; ++i) highest.words[i] = __vmaxs4(highest.words[i], other.words[i]);
}
