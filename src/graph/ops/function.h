// The scalar functions that Map and a convolution's epilogue are made of.
#pragma once

#include <cstdint>
#include <string_view>

#include "lobula/tensor.h"

namespace lobula::ops {

/// Each means what ONNX's operator of that name means, unless a comment says otherwise.
enum class Function : std::uint8_t {
  Input,     ///< One of a Map's inputs.
  Constant,  ///< alpha
  Cast,
  Neg,
  Abs,
  Sign,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Sin,
  Cos,
  Tanh,
  Erf,
  Not,
  Sigmoid,
  Softplus,
  Relu,
  LeakyRelu,    ///< With slope alpha.
  Elu,          ///< With alpha.
  Clip,         ///< To [alpha, beta].
  HardSigmoid,  ///< alpha * x + beta, clipped to [0, 1].
  HardSwish,
  Silu,  ///< x * sigmoid(x)
  Mish,
  Gelu,  ///< The exact form, by erf.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate; dividing one by zero gives 0.
  Pow,
  Mod,   ///< With the divisor's sign.
  FMod,  ///< With the dividend's sign.
  Min,
  Max,
  PRelu,
  Equal,
  Less,
  LessOrEqual,
  And,
  Or,
  Xor,
  Where,
};

using lobula::to_string;  // Or the next line would hide it within this namespace.
/// The enumerator's own name.
std::string_view to_string(Function function);
/// How many earlier values the function takes: 0 to 3.
int arity(Function function);
/// The definition on real numbers of a function of one or two operands. Truth values are 0 and 1.
double apply(Function function, double x, double y, float alpha, float beta);

}  // namespace lobula::ops
