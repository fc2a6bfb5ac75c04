#pragma once

#define INLINE __device__ __forceinline__

// Whose instructions a kernel may use, such as 87. Test this, never __CUDA_ARCH__: a run that is limited to an older
// architecture defines it lower.
#ifndef ARCHITECTURE
#define ARCHITECTURE (__CUDA_ARCH__ / 10)
#endif

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 WHOLE_WARP = 0xffffffffu;

__device__ constexpr int ceil_div(int count, int unit) { return (count + unit - 1) / unit; }
__device__ constexpr int round_up(int count, int unit) { return ceil_div(count, unit) * unit; }
INLINE float infinity() { return __int_as_float(0x7f800000); }

// Only a storage type: arithmetic is in float.
struct half {
  u16 bits;

  half() = default;
  INLINE half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  INLINE operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

INLINE u32 pack_halves(float low, float high) {
#if ARCHITECTURE >= 80
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  return half(low).bits | u32(half(high).bits) << 16;
#endif
}

// N adjacent elements that move in as few instructions as their size allows. N is a power of two.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T words[N];

  INLINE T operator[](int i) const { return words[i]; }
  INLINE void set(int i, T value) { words[i] = value; }
};

// Halves stay in pairs, where the compiler would give each a register as soon as it is loaded.
template <int N>
struct alignas(N == 1  ? 4
               : N < 8 ? 2 * N
                       : 16) Vector<half, N> {
  u32 words[(N + 1) / 2];

  INLINE half operator[](int i) const {
    half element;
    element.bits = words[i / 2] >> i % 2 * 16;
    return element;
  }
  // In order of i.
  INLINE void set(int i, half value) { words[i / 2] = i % 2 == 0 ? value.bits : words[i / 2] | u32(value.bits) << 16; }
};

template <int N, class T>
INLINE Vector<T, N> load_vector(const T* from) {
  if (N > 1) return *reinterpret_cast<const Vector<T, N>*>(from);
  Vector<T, N> single;
  single.set(0, *from);
  return single;
}

template <int N, class T, class Value>
INLINE void store_vector(T* to, const Value (&values)[N]) {
  Vector<T, N> vector;
#pragma unroll
  for (int i = 0; i < N; ++i) vector.set(i, values[i]);
  *reinterpret_cast<Vector<T, N>*>(to) = vector;
}

template <int N>
INLINE void store_vector(half* to, const float (&values)[N]) {
  if (N == 1) {
    *to = values[0];
    return;
  }
  Vector<u32, (N + 1) / 2> pairs;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) pairs.words[i] = pack_halves(values[2 * i], values[2 * i + 1]);
  *reinterpret_cast<decltype(pairs)*>(to) = pairs;
}

// Stores the channels [first, first + N) at `to`, as far as they are below CHANNELS. `first` is a multiple of N.
template <int CHANNELS, int N, class T>
INLINE void store_channels(T* to, int first, const float (&values)[N]) {
  if (first + N <= CHANNELS) {
    store_vector(to, values);
  } else if (first < CHANNELS) {
#pragma unroll
    for (int i = 0; i < CHANNELS % N; ++i) to[i] = values[i];
  }
}

// The distance to a pixel of a channels-last view, the pixels of all pictures being counted in a row.
template <u32 HEIGHT, u32 WIDTH, i64 PICTURE_STRIDE, i64 ROW_STRIDE, i64 PIXEL_STRIDE>
struct Pixels {
  static INLINE i64 offset(u32 pixel) {
    return pixel * PIXEL_STRIDE + pixel / WIDTH * (ROW_STRIDE - WIDTH * PIXEL_STRIDE) +
           pixel / (HEIGHT * WIDTH) * (PICTURE_STRIDE - HEIGHT * ROW_STRIDE);
  }
  static INLINE i64 offset(int picture, int y, int x) {
    return picture * PICTURE_STRIDE + y * ROW_STRIDE + x * PIXEL_STRIDE;
  }
};
