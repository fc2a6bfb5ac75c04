// The operators that ONNX Runtime's dynamic quantiser writes, computed in real numbers.
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;

Values quantize_by_range(const Call& call) {
  Value* x = call.input(0);
  const auto bound = [&](ops::Reduce::Kind kind, ops::Function with_zero) {
    Value* all = reduce(call.graph, x, kind, checked_axes(count_up(x->rank()), x->rank()));
    return call.apply_number(with_zero, reshape(call.graph, all, {}), 0);
  };
  Value* lowest = bound(ops::Reduce::Kind::Min, Min);
  Value* range = call.apply(Sub, {bound(ops::Reduce::Kind::Max, Max), lowest});
  Value* scale =
      call.apply(Where, {call.apply_number(Equal, range, 0), call.number(1), call.apply_number(Div, range, 255)});
  const auto steps = [&](Value* y) { return call.apply(Round, {call.apply(Div, {y, scale})}); };
  Value* zero_point = call.apply(Neg, {steps(lowest)});
  return {cast(call.graph, call.apply(Add, {steps(x), zero_point}), DataType::UInt8), scale,
          cast(call.graph, zero_point, DataType::UInt8)};
}

/// An input less its zero point, which may be a list along an axis.
Value* centred(const Call& call, std::size_t input, int axis) {
  Value* x = cast(call.graph, call.input(input), DataType::Float32);
  if (!call.has_input(input + 2)) return x;
  Value* zero = cast(call.graph, call.input(input + 2), DataType::Float32);
  return call.apply(Sub, {x, zero->rank() == 1 ? along_axis(call.graph, zero, axis, x->rank()) : zero});
}

Values integer_product(const Call& call, std::string_view in_reals, int first_axis, int second_axis) {
  constexpr double kUnit = 1 << 16;  // Sums in this unit stay within FP16's range, and lose no bit in FP32.
  Value* second = call.apply_number(Mul, centred(call, 1, second_axis), 1 / kUnit);
  Value* sums = table().at(in_reals)(call.with_inputs({centred(call, 0, first_axis), second}))[0];
  return {cast(call.graph, call.apply(Round, {call.apply_number(Mul, sums, kUnit)}), DataType::Int32)};
}

Values conv_integer(const Call& call) {
  for (const std::size_t input : {0, 1}) call.input_of_rank(input, 3);
  return integer_product(call, "Conv", 1, 0);
}

Values matmul_integer(const Call& call) {
  return integer_product(call, "MatMul", std::max(call.input_of_rank(0, 1)->rank() - 2, 0),
                         call.input_of_rank(1, 1)->rank() - 1);
}

}  // namespace

Table dynamic_quantisation_operators() {
  return {
      {"ConvInteger", conv_integer}, {"DynamicQuantizeLinear", quantize_by_range}, {"MatMulInteger", matmul_integer}};
}

}  // namespace lobula::operators
