#pragma once

#include "common/numbers.cuh"

// A view of up to four axes, with any strides.
template <class T, i64 A, i64 B, i64 C, i64 D = 0>
struct Strided {
  T* first;

  INLINE explicit Strided(void* view) : first(static_cast<T*>(view)) {}
  INLINE T& operator()(int a, int b, int c, int d = 0) const { return first[a * A + b * B + c * C + d * D]; }
};
