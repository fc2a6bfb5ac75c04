#include "graph/ops/function.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace lobula::ops {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
/// Where the bounds cross, the upper one wins.
double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double truth(bool value) { return value ? 1 : 0; }

double floored_remainder(double x, double y) {
  const double remainder = std::fmod(x, y);
  return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

}  // namespace

std::string_view to_string(Function function) {
  static constexpr std::array kNames{
      "Input",    "Constant", "Cast",      "Neg",  "Abs",         "Sign",        "Floor",     "Ceil", "Round",
      "Sqrt",     "Exp",      "Log",       "Sin",  "Cos",         "Tanh",        "Erf",       "Not",  "Sigmoid",
      "Softplus", "Relu",     "LeakyRelu", "Elu",  "Clip",        "HardSigmoid", "HardSwish", "Silu", "Mish",
      "Gelu",     "Add",      "Sub",       "Mul",  "Div",         "Pow",         "Mod",       "FMod", "Min",
      "Max",      "PRelu",    "Equal",     "Less", "LessOrEqual", "And",         "Or",        "Xor",  "Where"};
  static_assert(kNames.size() == static_cast<std::size_t>(Function::Where) + 1);
  return kNames.at(static_cast<std::size_t>(function));
}

int arity(Function function) {
  if (function < Function::Cast) return 0;
  if (function < Function::Add) return 1;
  return function < Function::Where ? 2 : 3;
}

double apply(Function function, double x, double y, float alpha, float beta) {
  switch (function) {
    case Function::Constant: return alpha;
    case Function::Cast: return x;
    case Function::Neg: return -x;
    case Function::Abs: return std::fabs(x);
    case Function::Sign: return x > 0 || x < 0 ? std::copysign(1.0, x) : x;
    case Function::Floor: return std::floor(x);
    case Function::Ceil: return std::ceil(x);
    case Function::Round: return std::nearbyint(x);
    case Function::Sqrt: return std::sqrt(x);
    case Function::Exp: return std::exp(x);
    case Function::Log: return std::log(x);
    case Function::Sin: return std::sin(x);
    case Function::Cos: return std::cos(x);
    case Function::Tanh: return std::tanh(x);
    case Function::Erf: return std::erf(x);
    case Function::Not: return truth(x == 0);
    case Function::Sigmoid: return sigmoid(x);
    case Function::Softplus: return softplus(x);
    case Function::Relu: return std::max(x, 0.0);
    case Function::LeakyRelu: return x < 0 ? alpha * x : x;
    case Function::Elu: return x < 0 ? alpha * std::expm1(x) : x;
    case Function::Clip: return clip(x, alpha, beta);
    case Function::HardSigmoid: return clip(alpha * x + beta, 0, 1);
    case Function::HardSwish: return x * clip(x / 6 + 0.5, 0, 1);
    case Function::Silu: return x * sigmoid(x);
    case Function::Mish: return x * std::tanh(softplus(x));
    case Function::Gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Function::Add: return x + y;
    case Function::Sub: return x - y;
    case Function::Mul: return x * y;
    case Function::Div: return x / y;
    case Function::Pow: return std::pow(x, y);
    case Function::Mod: return floored_remainder(x, y);
    case Function::FMod: return std::fmod(x, y);
    case Function::Min: return std::isnan(y) ? y : std::min(x, y);
    case Function::Max: return std::isnan(y) ? y : std::max(x, y);
    case Function::PRelu: return x < 0 ? x * y : x;
    case Function::Equal: return truth(x == y);
    case Function::Less: return truth(x < y);
    case Function::LessOrEqual: return truth(x <= y);
    case Function::And: return truth(x != 0 && y != 0);
    case Function::Or: return truth(x != 0 || y != 0);
    case Function::Xor: return truth((x != 0) != (y != 0));
    case Function::Input:
    case Function::Where: break;
  }
  fail<ModelError>("{} is not a function of one or two numbers", to_string(function));
}

}  // namespace lobula::ops
