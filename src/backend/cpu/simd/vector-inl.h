// The vector of floats that the routines are written in. Part of routines.cpp.

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define LOBULA_UNROLL _Pragma("GCC unroll 16")

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::RebindToSigned<hn::ScalableTag<float>> kIntegers;
using Vector = decltype(hn::Zero(kFloats));
using Integers = decltype(hn::Zero(kIntegers));

constexpr Index kLanes = sizeof(Vector) / sizeof(float);
static_assert(kLanes <= kMaxLanes);

#if HWY_TARGET == HWY_AVX3
constexpr std::string_view kName = "AVX-512";
constexpr int kRegisters = 32;
#elif HWY_TARGET == HWY_AVX2
constexpr std::string_view kName = "AVX2";
constexpr int kRegisters = 16;
#elif HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR
constexpr std::string_view kName = "NEON";
constexpr int kRegisters = 32;
#else
constexpr std::string_view kName = "portable";
constexpr int kRegisters = 16;
#endif

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
#ifdef __SANITIZE_THREAD__
__attribute__((no_sanitize_thread, noinline)) Vector load_unseen(const float* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
/// Lanes that are ignored (kOverread) may be another thread's to write, so only the first is checked for a race.
HWY_INLINE Vector load(const float* from) {
  static_cast<void>(*static_cast<const volatile float*>(from));
  return load_unseen(from);
}
#else
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
#endif
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

/// Asks for the cache line that is so many floats ahead, which need not exist.
HWY_INLINE void prefetch(const float* from, Index ahead) {
  const std::intptr_t address = reinterpret_cast<std::intptr_t>(from) + ahead * Index{sizeof(float)};
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// Stores the first `count` lanes, or all if there are no more than that.
HWY_INLINE void store_first(Index count, Vector value, float* to) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
#if (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && HWY_MAJOR >= 1
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#else
  float lanes[kLanes];
  store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#endif
}

/// The first `count` lanes of `value`, then those of `rest`.
HWY_INLINE Vector first_or(Index count, Vector value, Vector rest) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(kFloats, count), value, rest);
}

/// a * x + y
HWY_INLINE Vector scaled_sum(float a, Vector x, Vector y) { return hn::MulAdd(splat(a), x, y); }

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
