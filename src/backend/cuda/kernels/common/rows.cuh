// A strided view seen as numbered rows. Operands of one kernel share their axes' sizes, and so their row numbers.
#pragma once

#include "common/numbers.cuh"

template <u32 SIZE, i64 STRIDE>
struct Axis {};

// The axes run from the fastest to the slowest.
template <class... Axes>
struct Walk {
  static INLINE i64 offset(u32) { return 0; }
};
template <u32 SIZE, i64 STRIDE>
struct Walk<Axis<SIZE, STRIDE>> {
  static INLINE i64 offset(u32 row) { return row * STRIDE; }
};
template <u32 SIZE, i64 STRIDE, class Next, class... Rest>
struct Walk<Axis<SIZE, STRIDE>, Next, Rest...> {
  static INLINE i64 offset(u32 row) { return row % SIZE * STRIDE + Walk<Next, Rest...>::offset(row / SIZE); }
};

// A row's elements are STEP apart. With ALIGNED, STEP is 1 and a whole row can move as a Vector.
template <class T, i64 STEP, bool ALIGNED, class... Axes>
struct Row {
  using Type = T;
  T* first;

  INLINE Row(void* view, u32 row) : first(static_cast<T*>(view) + Walk<Axes...>::offset(row)) {}
  INLINE T& operator[](int i) const { return first[i * STEP]; }

  template <int N, int COUNT = N>
  INLINE Vector<T, N> load() const {
    if (ALIGNED) return load_vector<N>(first);
    Vector<T, N> elements;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) elements.set(i, first[i * STEP]);
    return elements;
  }

  template <int N, class Value>
  INLINE void store(const Value (&values)[N]) const {
    if (ALIGNED) return store_vector(first, values);
#pragma unroll
    for (int i = 0; i < N; ++i) first[i * STEP] = values[i];
  }
};

// LANES adjacent threads of a warp that share a row.
template <int LANES>
struct Team {
  u64 row = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / LANES;
  int lane = threadIdx.x % LANES;

  template <class T>
  INLINE T exchange(T value, int distance) const {
    return __shfl_xor_sync(WHOLE_WARP >> (32 - LANES) << (threadIdx.x % 32 - lane), value, distance);
  }

  // Gives every lane the same result.
  template <class T, class Combine>
  INLINE T reduce(T value, Combine combine) const {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) value = combine(value, exchange(value, distance));
    return value;
  }
  INLINE float sum(float value) const {
    return reduce(value, [](float a, float b) { return a + b; });
  }

  // Finds the first of the row's highest elements, or with LOWEST the first of its lowest. LENGTH is at least LANES.
  template <int LENGTH, bool LOWEST, class Elements, class T>
  INLINE int find_extreme(const Elements& elements, T& best) const {
    int position = lane;
    best = elements[lane];
    const auto offer = [&](T value, int at) {
      if ((LOWEST ? value < best : value > best) || (value == best && at < position)) best = value, position = at;
    };
#pragma unroll 32
    for (int i = lane + LANES; i < LENGTH; i += LANES) offer(elements[i], i);
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
      offer(exchange(best, distance), exchange(position, distance));
    return position;
  }
};
