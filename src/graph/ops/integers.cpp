#include "graph/ops/integers.h"

namespace lobula::ops {
namespace {

using enum Function;

std::uint64_t integer_power(std::int64_t x, std::int64_t y) {
  if (y < 0 && x != 1 && x != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t square = x;
  for (std::uint64_t bits = y; bits != 0; bits >>= 1, square *= square)
    if ((bits & 1U) != 0) result *= square;
  return result;
}

}  // namespace

std::uint64_t apply_to_integers(Function function, std::int64_t x, std::int64_t y) {
  const std::uint64_t left = x;
  const std::uint64_t right = y;
  const auto remainder = [&] { return y == 0 || y == -1 ? 0 : x % y; };
  switch (function) {
    case Neg: return -left;
    case Abs: return x < 0 ? -left : left;
    case Sign: return std::clamp<std::int64_t>(x, -1, 1);
    case Relu: return std::max<std::int64_t>(x, 0);
    case Add: return left + right;
    case Sub: return left - right;
    case Mul: return left * right;
    case Div: return y == 0 || y == -1 ? left * right : x / y;  // The lowest integer divided by -1 would trap.
    case Pow: return integer_power(x, y);
    case Mod: return remainder() != 0 && (x < 0) != (y < 0) ? remainder() + y : remainder();
    case FMod: return remainder();
    case Min: return std::min(x, y);
    case Max: return std::max(x, y);
    case Equal: return x == y ? 1 : 0;
    case Less: return x < y ? 1 : 0;
    case LessOrEqual: return x <= y ? 1 : 0;
    default: return apply(function, static_cast<double>(x), static_cast<double>(y), 0, 0) != 0 ? 1 : 0;  // Logic.
  }
}

}  // namespace lobula::ops
