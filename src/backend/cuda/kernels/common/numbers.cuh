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

// Likewise.
template <int N>
struct alignas(N < 4    ? 4
               : N < 16 ? N
                        : 16) Vector<signed char, N> {
  u32 words[(N + 3) / 4];

  INLINE signed char operator[](int i) const { return words[i / 4] >> i % 4 * 8; }
  // In order of i.
  INLINE void set(int i, signed char value) {
    words[i / 4] = (i % 4 == 0 ? 0 : words[i / 4]) | u32(u8(value)) << i % 4 * 8;
  }
};

template <class T, int N>
INLINE float real_at(const Vector<T, N>& vector, int i) {
  return vector[i];
}
// Converting from a byte is four times slower than from a word.
template <int N>
INLINE float real_at(const Vector<signed char, N>& vector, int i) {
  int extended;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(vector.words[i / 4]), "r"(0x8880 + i % 4 * 0x1111));
  return extended;
}

// To the nearest, with ties to even. Bytes saturate.
template <class T>
INLINE T rounded(float x) {
  return x;
}
template <>
INLINE signed char rounded(float x) {
  return min(max(__float2int_rn(x), -128), 127);
}

INLINE u32 pack_bytes(const float* four) {
  u32 word = 0;
#if ARCHITECTURE >= 75
#pragma unroll
  for (int i = 2; i >= 0; i -= 2)
    asm("{ .reg .s32 a, b; cvt.rni.s32.f32 a, %2; cvt.rni.s32.f32 b, %1; cvt.pack.sat.s8.s32.b32 %0, a, b, %0; }"
        : "+r"(word)
        : "f"(four[i]), "f"(four[i + 1]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) word |= u32(u8(rounded<signed char>(four[i]))) << i * 8;
#endif
  return word;
}

template <int N, class T>
INLINE Vector<T, N> load_vector(const T* from) {
  Vector<T, N> vector;
  constexpr bool WHOLE_WORDS = sizeof(vector) == N * sizeof(T);
  if (WHOLE_WORDS) vector = *reinterpret_cast<const Vector<T, N>*>(from);
#pragma unroll
  for (int i = 0; i < N * !WHOLE_WORDS; ++i) vector.set(i, from[i]);
  return vector;
}

template <int N, class T, class Value>
INLINE void store_vector(T* to, const Value (&values)[N]) {
  Vector<T, N> vector;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    vector.set(i, values[i]);
    if (sizeof(vector) != N * sizeof(T)) to[i] = values[i];
  }
  if (sizeof(vector) == N * sizeof(T)) *reinterpret_cast<Vector<T, N>*>(to) = vector;
}

template <int N>
INLINE void store_vector(signed char* to, const float (&values)[N]) {
  Vector<u32, (N + 3) / 4> words;
#pragma unroll
  for (int i = 0; i < N % 4; ++i) to[i] = rounded<signed char>(values[i]);
#pragma unroll
  for (int i = 0; i < N / 4; ++i) words.words[i] = pack_bytes(values + 4 * i);
  if (N >= 4) *reinterpret_cast<decltype(words)*>(to) = words;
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
    for (int i = 0; i < CHANNELS % N; ++i) to[i] = rounded<T>(values[i]);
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

// Pixels of which each stands for a square of REPEAT by REPEAT in pictures of HEIGHT by WIDTH.
template <class Coarse, u32 HEIGHT, u32 WIDTH, u32 REPEAT>
struct Repeated {
  static INLINE i64 offset(u32 pixel) {
    return Coarse::offset(pixel / (HEIGHT * WIDTH), pixel / WIDTH % HEIGHT / REPEAT, pixel % WIDTH / REPEAT);
  }
};
