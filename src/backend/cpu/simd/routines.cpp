// The only file that sees Highway, which compiles it, and with it each -inl.h file, once for every instruction set.
#include "backend/cpu/simd/routines.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "base/arithmetic.h"

#ifndef LOBULA_HIGHWAY_TARGETS_CHOSEN
#define LOBULA_HIGHWAY_TARGETS_CHOSEN
#ifdef __x86_64__
// This leaves AVX-512, AVX2 and the baseline. The lower bits are later forms of AVX-512, which add nothing for floats.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#else
#define HWY_COMPILE_ONLY_STATIC
#ifdef __aarch64__
#define HWY_DISABLED_TARGETS (HWY_SVE | (HWY_SVE - 1))  // SVE's vectors cannot form arrays.
#endif
#endif
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
#include "backend/cpu/simd/vector-inl.h"
#include "backend/cpu/simd/functions-inl.h"
#include "backend/cpu/simd/epilogue-inl.h"
#include "backend/cpu/simd/product-inl.h"
#include "backend/cpu/simd/winograd-inl.h"
#include "backend/cpu/simd/window-inl.h"
#include "backend/cpu/simd/elements-inl.h"
#include "backend/cpu/simd/rows-inl.h"
HWY_AFTER_NAMESPACE();
// clang-format on

namespace lobula::cpu::HWY_NAMESPACE {

constexpr Routines kRoutines{.name = kName,
                             .lanes = kLanes,
                             .panel_vectors = kPanelVectors,
                             .multiply = multiply,
                             .slide = slide,
                             .depthwise_row = depthwise_row,
                             .winograd_input = winograd_input,
                             .winograd_output = winograd_output,
                             .copy = copy,
                             .map = map,
                             .add_scaled = add_scaled,
                             .softmax = softmax,
                             .softmax_mean = softmax_mean,
                             .standardise = standardise,
                             .normalise_columns = normalise_columns,
                             .reduce = reduce,
                             .find_best = find_best,
                             .yuv_to_rgb = yuv_to_rgb,
                             .blend_row = blend_row};

}  // namespace lobula::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace lobula::cpu {

std::vector<const Routines*> supported_routines() {
  std::vector<const Routines*> found;
#if HWY_TARGETS & HWY_AVX3 & ~HWY_STATIC_TARGET
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) found.push_back(&N_AVX3::kRoutines);
#endif
#if HWY_TARGETS & HWY_AVX2 & ~HWY_STATIC_TARGET
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) found.push_back(&N_AVX2::kRoutines);
#endif
  found.push_back(&HWY_STATIC_DISPATCH(kRoutines));
  return found;
}

}  // namespace lobula::cpu
#endif
