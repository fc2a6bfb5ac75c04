#pragma once

#include "common/rows.cuh"

template <class... Axes>
struct Sizes {
  static constexpr u32 COUNT = 1;
  static __device__ constexpr int of(int) { return 1; }
};
template <u32 SIZE, i64 STRIDE, class... Rest>
struct Sizes<Axis<SIZE, STRIDE>, Rest...> {
  static constexpr u32 COUNT = SIZE * Sizes<Rest...>::COUNT;
  static __device__ constexpr int of(int axis) {
    return axis == int(sizeof...(Rest)) ? SIZE : Sizes<Rest...>::of(axis);
  }
};

// What a registered operator sees of a view: Values by row-major index, however they are Stored and laid out.
// The axes run from the last to the first.
template <class Stored, class Value, class... Axes>
class Operand {
 public:
  INLINE explicit Operand(void* view) : first(static_cast<Stored*>(view)) {}

  static __device__ constexpr u32 count() { return Sizes<Axes...>::COUNT; }
  static __device__ constexpr int size(int axis) { return Sizes<Axes...>::of(axis); }
  INLINE Value operator[](u32 i) const { return first[Walk<Axes...>::offset(i)]; }
  INLINE void set(u32 i, Value value) const { first[Walk<Axes...>::offset(i)] = value; }

 private:
  Stored* first;
};
