// ops::Function on vectors. Part of routines.cpp.

namespace lobula::cpu::HWY_NAMESPACE {
namespace {

using ops::Function;

constexpr float kLog2E = std::numbers::log2e_v<float>;
/// Added to a small number, this rounds it to an integer n and leaves the exponent field of 2^n in the low bits.
constexpr float kExponentMagic = 0x1.8p23F + 127;

/// On x86, Min and Max return their second operand if one is NaN, so this order lets NaN through.
HWY_INLINE Vector clip(Vector x, float low, float high) { return hn::Min(splat(high), hn::Max(splat(low), x)); }

HWY_INLINE Vector polynomial(Vector /*x*/, float constant) { return splat(constant); }
/// The coefficients come from the lowest power up.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float constant, Rest... rest) {
  return hn::MulAdd(polynomial(x, rest...), x, splat(constant));
}

/// 2^x within 1e-7 of its value, for |x| <= 1/2.
HWY_INLINE Vector exp2_of_fraction(Vector x) {
  return polynomial(x, 1.0F, 0.693146978F, 0.240222421F, 0.0555073375F, 0.00967151305F, 0.00132647273F);
}

/// 2^n from kExponentMagic + n. It is 0 for n = -127, and infinite for n = 128.
HWY_INLINE Vector power_of_two(Vector magic_sum) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, magic_sum)));
}

/// 2^(factor * x) + addend, where the exponent rounds to no less than -127 and no more than 128.
HWY_INLINE Vector exp2_plus(float factor, Vector x, float addend) {
  const Vector rounded = scaled_sum(factor, x, splat(kExponentMagic));
  const Vector fraction = scaled_sum(factor, x, splat(kExponentMagic) - rounded);
  return hn::MulAdd(exp2_of_fraction(fraction), power_of_two(rounded), splat(addend));
}

/// For x up to 88. Its relative error grows with |x|, to 2e-6 where the result vanishes.
HWY_INLINE Vector quick_exp(Vector x) { return exp2_plus(kLog2E, hn::Max(splat(-88), x), 0); }

HWY_INLINE Vector exponential(Vector unbounded) {
  constexpr auto kLog2ERest = static_cast<float>(std::numbers::log2e - kLog2E);
  const Vector x = clip(unbounded, -104, 89);
  const Vector whole = hn::Round(x * splat(kLog2E));
  const Vector fraction = scaled_sum(kLog2ERest, x, scaled_sum(kLog2E, x, hn::Neg(whole)));
  // In two halves, since 2^whole alone may be out of range when the result is not.
  const Vector half = scaled_sum(0.5F, whole, splat(kExponentMagic));
  const Vector rest = whole - (half - splat(kExponentMagic)) + splat(kExponentMagic);
  return exp2_of_fraction(fraction) * power_of_two(half) * power_of_two(rest);
}

HWY_INLINE Vector one_over_sigmoid(Vector x) { return exp2_plus(-kLog2E, clip(x, -88.7F, 88), 1); }

/// 1 - erf(x) for x >= 0, within 2e-7: Abramowitz and Stegun, 7.1.26.
HWY_INLINE Vector erf_complement(Vector x) {
  const Vector t = splat(1) / scaled_sum(0.3275911F, x, splat(1));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
         quick_exp(hn::Neg(x * x));
}

HWY_INLINE Vector error_function(Vector x) {
  const Vector series = x * polynomial(x * x, 1.128379167F, -0.376126389F, 0.112837917F, -0.026866171F, 0.005223978F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.3F), series, hn::CopySign(splat(1) - erf_complement(hn::Abs(x)), x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = splat(0.5F) * erf_complement(hn::Abs(x) * splat(std::numbers::sqrt2_v<float> / 2));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Vector mish(Vector x) {
  const Vector e = quick_exp(hn::Min(splat(20), x));
  const Vector n = e * (e + splat(2));  // tanh(log(1 + e)) = n / (n + 2)
  return x * (n / (n + splat(2)));
}

HWY_INLINE Vector softplus(Vector x) {
  return hn::Max(splat(0), x) + hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x))));
}

HWY_INLINE Vector elu(Vector x, float alpha) {
  return hn::IfThenElse(x < splat(0), splat(alpha) * hn::Expm1(kFloats, clip(x, -80, 0)), x);
}

HWY_INLINE Vector relu(Vector x) { return hn::Max(splat(0), x); }

HWY_INLINE Vector leaky(Vector x, Vector slope) { return hn::IfThenElse(x < splat(0), x * slope, x); }

/// By the definition, for the functions that networks seldom spend time in.
HWY_NOINLINE void apply_to_lanes(const Unary& function, float* x, const float* y) {
  for (Index i = 0; i < kLanes; ++i)
    x[i] = static_cast<float>(ops::apply(function.function, x[i], y[i], function.alpha, function.beta));
}

HWY_INLINE Vector lane_by_lane(const Unary& function, Vector x, Vector y) {
  float first[kLanes];
  float second[kLanes];
  store(x, first);
  store(y, second);
  apply_to_lanes(function, first, second);
  return load(first);
}

/// Calls `loop` with the function as a callable on vectors, so that the choice is made outside the loop.
template <class Loop>
HWY_INLINE void with_unary(const Unary& unary, Loop loop) {
  const float alpha = unary.alpha;
  const float beta = unary.beta;
  switch (unary.function) {
    case Function::Cast: return loop([](Vector x) HWY_ATTR { return x; });
    case Function::Neg: return loop([](Vector x) HWY_ATTR { return hn::Neg(x); });
    case Function::Abs: return loop([](Vector x) HWY_ATTR { return hn::Abs(x); });
    case Function::Sqrt: return loop([](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case Function::Exp: return loop([](Vector x) HWY_ATTR { return exponential(x); });
    case Function::Tanh: return loop([](Vector x) HWY_ATTR { return hn::Tanh(kFloats, clip(x, -20, 20)); });
    case Function::Erf: return loop([](Vector x) HWY_ATTR { return error_function(x); });
    case Function::Sigmoid: return loop([](Vector x) HWY_ATTR { return splat(1) / one_over_sigmoid(x); });
    case Function::Softplus: return loop([](Vector x) HWY_ATTR { return softplus(x); });
    case Function::Relu: return loop([](Vector x) HWY_ATTR { return relu(x); });
    case Function::LeakyRelu: return loop([=](Vector x) HWY_ATTR { return leaky(x, splat(alpha)); });
    case Function::Elu: return loop([=](Vector x) HWY_ATTR { return elu(x, alpha); });
    case Function::Clip: return loop([=](Vector x) HWY_ATTR { return clip(x, alpha, beta); });
    case Function::HardSigmoid:
      return loop([=](Vector x) HWY_ATTR { return clip(scaled_sum(alpha, x, splat(beta)), 0, 1); });
    case Function::HardSwish:
      return loop([](Vector x) HWY_ATTR { return x * clip(scaled_sum(1.0F / 6, x, splat(0.5F)), 0, 1); });
    case Function::Silu: return loop([](Vector x) HWY_ATTR { return x / one_over_sigmoid(x); });
    case Function::Mish: return loop([](Vector x) HWY_ATTR { return mish(x); });
    case Function::Gelu: return loop([](Vector x) HWY_ATTR { return gelu(x); });
    default: return loop([&](Vector x) HWY_ATTR { return lane_by_lane(unary, x, x); });
  }
}

template <class Mask>
HWY_INLINE Vector truth(Mask mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

/// `result`, or NaN where x or y is.
HWY_INLINE Vector keeping_nan(Vector x, Vector y, Vector result) {
  return hn::IfThenElse(hn::And(hn::Eq(x, x), hn::Eq(y, y)), result, x + y);
}

template <class Loop>
HWY_INLINE void with_binary(const Unary& binary, Loop loop) {
  switch (binary.function) {
    case Function::Add: return loop([](Vector x, Vector y) HWY_ATTR { return x + y; });
    case Function::Sub: return loop([](Vector x, Vector y) HWY_ATTR { return x - y; });
    case Function::Mul: return loop([](Vector x, Vector y) HWY_ATTR { return x * y; });
    case Function::Div: return loop([](Vector x, Vector y) HWY_ATTR { return x / y; });
    case Function::Min: return loop([](Vector x, Vector y) HWY_ATTR { return keeping_nan(x, y, hn::Min(x, y)); });
    case Function::Max: return loop([](Vector x, Vector y) HWY_ATTR { return keeping_nan(x, y, hn::Max(x, y)); });
    case Function::PRelu: return loop([](Vector x, Vector y) HWY_ATTR { return leaky(x, y); });
    case Function::Equal: return loop([](Vector x, Vector y) HWY_ATTR { return truth(x == y); });
    case Function::Less: return loop([](Vector x, Vector y) HWY_ATTR { return truth(x < y); });
    case Function::LessOrEqual: return loop([](Vector x, Vector y) HWY_ATTR { return truth(x <= y); });
    default: return loop([&](Vector x, Vector y) HWY_ATTR { return lane_by_lane(binary, x, y); });
  }
}

}  // namespace
}  // namespace lobula::cpu::HWY_NAMESPACE
