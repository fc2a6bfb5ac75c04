// The functions of graph/ops/function.h, by the same names. Templates serve the integer types.
#pragma once

#include "common/numbers.cuh"

template <class T>
INLINE T Neg(T x) {
  return -x;
}
template <class T>
INLINE T Abs(T x) {
  return x < 0 ? -x : x;
}
template <class T>
INLINE T Sign(T x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : x;
}
template <class T>
INLINE T Relu(T x) {
  return x < 0 ? T(0) : x;
}
template <class T>
INLINE T Add(T x, T y) {
  return x + y;
}
template <class T>
INLINE T Sub(T x, T y) {
  return x - y;
}
template <class T>
INLINE T Mul(T x, T y) {
  return x * y;
}
template <class T>
INLINE T Div(T x, T y) {
  return y == 0 ? 0 : x / y;
}
template <class T>
INLINE T FMod(T x, T y) {
  return y == 0 ? 0 : x % y;
}
template <class T>
INLINE T Min(T x, T y) {
  return y < x || y != y ? y : x;
}
template <class T>
INLINE T Max(T x, T y) {
  return y > x || y != y ? y : x;
}
template <class T>
INLINE bool Equal(T x, T y) {
  return x == y;
}
template <class T>
INLINE bool Less(T x, T y) {
  return x < y;
}
template <class T>
INLINE bool LessOrEqual(T x, T y) {
  return x <= y;
}
template <class T>
INLINE T Where(bool condition, T x, T y) {
  return condition ? x : y;
}

INLINE bool Not(bool x) { return !x; }
INLINE bool And(bool x, bool y) { return x && y; }
INLINE bool Or(bool x, bool y) { return x || y; }
INLINE bool Xor(bool x, bool y) { return x != y; }

INLINE float Div(float x, float y) { return x / y; }
INLINE float FMod(float x, float y) { return fmodf(x, y); }
INLINE float Pow(float x, float y) { return y == 2 ? x * x : powf(x, y); }
INLINE float Floor(float x) { return floorf(x); }
INLINE float Ceil(float x) { return ceilf(x); }
INLINE float Round(float x) { return rintf(x); }
INLINE float Sqrt(float x) { return sqrtf(x); }
INLINE float Exp(float x) { return expf(x); }
INLINE float Log(float x) { return logf(x); }
INLINE float Sin(float x) { return sinf(x); }
INLINE float Cos(float x) { return cosf(x); }
INLINE float Tanh(float x) { return tanhf(x); }
INLINE float Erf(float x) { return erff(x); }

template <class T>
INLINE T Mod(T x, T y) {
  const T remainder = FMod(x, y);
  return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

template <class T>
INLINE T Pow(T x, T y) {
  if (y < 0 && x != 1 && x != T(-1)) return 0;
  u64 result = 1;
  for (u64 bits = y, square = x; bits != 0; bits >>= 1, square *= square)
    if (bits & 1) result *= square;
  return result;
}

template <class To, class From>
INLINE To Cast(From x) {
  return To(x);
}
// The hardware saturates conversions to 32 and 64 bits, but not to 8, and does not make 0 of NaN for 64.
template <>
INLINE u8 Cast(float x) {
  return min(max(int(x), 0), 255);
}
template <>
INLINE signed char Cast(float x) {
  return min(max(int(x), -128), 127);
}
template <>
INLINE i64 Cast(float x) {
  return x == x ? i64(x) : 0;
}

INLINE float exp2_approx(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

constexpr float LOG2_E = 1.4426950408889634f;

INLINE float Sigmoid(float x) { return __fdividef(1, 1 + exp2_approx(-LOG2_E * x)); }
INLINE float Softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
INLINE float PRelu(float x, float slope) { return x < 0 ? x * slope : x; }
INLINE float LeakyRelu(float x, float alpha) { return PRelu(x, alpha); }
INLINE float Elu(float x, float alpha) { return x < 0 ? alpha * expm1f(x) : x; }
INLINE float Clip(float x, float low, float high) { return Min(Max(x, low), high); }
INLINE float HardSigmoid(float x, float alpha, float beta) { return __saturatef(alpha * x + beta); }
INLINE float HardSwish(float x) { return x * HardSigmoid(x, 1.f / 6, 0.5f); }
INLINE float Silu(float x) { return x * Sigmoid(x); }
INLINE float Gelu(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }

// tanh(softplus(x)) = n / (n + 2), where n = e^x (e^x + 2).
INLINE float Mish(float x) {
  const float e = exp2_approx(LOG2_E * fminf(x, 20)), n = e * (e + 2);
  return x * __fdividef(n, n + 2);
}

// One special-function instruction in place of two, good to the 11 bits that a half keeps.
INLINE float SiluForHalf(float x) {
#if ARCHITECTURE >= 75 && __CUDACC_VER_MAJOR__ >= 11
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(0.5f * x));
  return fmaf(0.5f * x, t, 0.5f * x);
#else
  return Silu(x);
#endif
}
