// Arithmetic, logic, activations, casts and quantisation.
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/ops/map.h"
#include "import/onnx/element_type.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using ops::Function;
using enum ops::Function;

constexpr float kLargest = std::numeric_limits<float>::max();

template <Function F>
Values direct(const Call& call) {
  return {call.apply(F, call.inputs())};
}

template <Function F>
Values swapped(const Call& call) {
  return {call.apply(F, {call.input(1), call.input(0)})};
}

template <Function F>
Values chained(const Call& call) {
  const Values inputs = call.inputs();
  Value* result = inputs[0];
  for (Value* next : std::span(inputs).subspan(1)) result = call.apply(F, {result, next});
  return {result};
}

Values mean(const Call& call) {
  return {call.apply_number(Div, chained<Add>(call)[0], static_cast<double>(call.inputs().size()))};
}

Values mod(const Call& call) { return {call.apply(call.flag("fmod") ? FMod : Mod, call.inputs())}; }

Values power(const Call& call) {
  Value* x = call.input(0);
  Value* y = call.input(1);
  const DataType type = y->type == DataType::Float32 ? y->type : x->type;
  return {cast(call.graph, call.apply(Pow, {cast(call.graph, x, type), cast(call.graph, y, type)}), x->type)};
}

Values reciprocal(const Call& call) { return {call.apply(Div, {call.number(1), call.input(0)})}; }

Values tangent(const Call& call) { return {call.apply(Div, {direct<Sin>(call)[0], direct<Cos>(call)[0]})}; }

Values hyperbolic_cosine(const Call& call) {
  Value* falling = call.apply(Exp, direct<Neg>(call));
  return {call.apply_number(Mul, call.apply(Add, {direct<Exp>(call)[0], falling}), 0.5)};
}

/// A difference of exponentials would lose its digits near zero.
Values hyperbolic_sine(const Call& call) {
  return {call.apply(Mul, {direct<Tanh>(call)[0], hyperbolic_cosine(call)[0]})};
}

Values is_nan(const Call& call) { return {call.apply(Not, {call.apply(Equal, {call.input(0), call.input(0)})})}; }

Values is_inf(const Call& call) {
  Value* result = expand(call.graph, call.number(0, DataType::Bool), call.input(0)->shape);
  if (call.flag("detect_positive", true)) result = call.apply(Less, {call.number(kLargest), call.input(0)});
  if (call.flag("detect_negative", true))
    result = call.apply(Or, {result, call.apply_number(Less, call.input(0), -kLargest)});
  return {result};
}

Values clip(const Call& call) {
  Value* x = call.input(0);
  std::array bounds{call.real("min", -kLargest), call.real("max", kLargest)};
  bool known = x->type == DataType::Float32;
  for (const std::size_t i : {1, 2}) {
    if (!call.has_input(i)) continue;
    known = known && call.input(i)->constant && element_count(call.input(i)->shape) == 1;
    if (known) bounds.at(i - 1) = call.reals_input(i)[0];
  }
  if (known) return {call.apply(Clip, {x}, bounds[0], bounds[1])};
  if (call.has_input(1)) x = call.apply(Max, {x, call.input(1)});
  return {call.has_input(2) ? call.apply(Min, {x, call.input(2)}) : x};
}

Values leaky_relu(const Call& call) { return {call.apply(LeakyRelu, call.inputs(), call.real("alpha", 0.01F))}; }
Values elu(const Call& call) { return {call.apply(Elu, call.inputs(), call.real("alpha", 1))}; }

Values hard_sigmoid(const Call& call) {
  return {call.apply(HardSigmoid, call.inputs(), call.real("alpha", 0.2F), call.real("beta", 0.5F))};
}

Values prelu(const Call& call) {
  if (call.opset >= 7) return direct<PRelu>(call);
  Value* x = call.input_of_rank(0, 2);  // Before broadcasting came, slopes were by channel.
  return {call.apply(PRelu, {x, along_axis(call.graph, call.input(1), 1, x->rank())})};
}

Values selu(const Call& call) {
  Value* curve = call.apply(Elu, call.inputs(), call.real("alpha", 1.67326319F));
  return {call.apply_number(Mul, curve, call.real("gamma", 1.05070102F))};
}

Values celu(const Call& call) {
  const float alpha = call.real("alpha", 1);
  return {call.apply_number(Mul, call.apply(Elu, {call.apply_number(Div, call.input(0), alpha)}, 1), alpha)};
}

Values softsign(const Call& call) {
  return {call.apply(Div, {call.input(0), call.apply_number(Add, direct<Abs>(call)[0], 1)})};
}

Values thresholded_relu(const Call& call) {
  Value* above = call.apply(Less, {call.number(call.real("alpha", 1)), call.input(0)});
  return {call.apply(Where, {above, call.input(0), call.number(0)})};
}

Values shrink(const Call& call) {
  Value* outside = call.apply(Less, {call.number(call.real("lambd", 0.5F)), direct<Abs>(call)[0]});
  Value* bias = call.apply_number(Mul, direct<Sign>(call)[0], call.real("bias", 0));
  return {call.apply(Where, {outside, call.apply(Sub, {call.input(0), bias}), call.number(0)})};
}

Values swish(const Call& call) {
  const float alpha = call.real("alpha", 1);
  if (alpha == 1) return direct<Silu>(call);
  return {call.apply(Mul, {call.input(0), call.apply(Sigmoid, {call.apply_number(Mul, call.input(0), alpha)})})};
}

Values gelu(const Call& call) {
  if (call.choice("approximate", {"none", "tanh"}) == "none") return direct<Gelu>(call);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  Value* x = call.input(0);
  Value* factor = call.apply_number(Add, call.apply_number(Mul, call.apply(Mul, {x, x}), 0.044715 * slope), slope);
  return {call.apply(Mul, {x, call.apply(Sigmoid, {call.apply(Mul, {x, factor})})})};
}

Values identity(const Call& call) { return {call.input(0)}; }

Values dropout(const Call& call) {
  call.ignore({"ratio", "seed", "is_test"});
  if (call.has_input(2) && call.integer_input(2) != 0)
    fail<ModelError>("training mode is not supported; export the model in evaluation mode");
  if (call.output_count() == 1) return identity(call);
  const DataType mask_type = call.opset < 10 ? DataType::Float32 : DataType::Bool;
  return {call.input(0), expand(call.graph, call.number(1, mask_type), call.input(0)->shape)};
}

Values cast_to(const Call& call, DataType type) {
  call.ignore({"saturate", "round_mode"});  // They concern 8-bit floats.
  return {cast(call.graph, call.input(0), graph_type(type))};
}

Values cast_by_number(const Call& call) { return cast_to(call, element_type(call.integer("to"))); }
Values cast_like(const Call& call) { return cast_to(call, call.input(1)->type); }

/// A scale or zero point for the tensor, for an axis or for blocks, as real numbers that broadcast to the data.
Value* quantisation_parameter(const Call& call, std::size_t index) {
  const std::int64_t block = call.integer("block_size", 0);
  call.ignore({"axis"});
  if (!call.has_input(index)) return call.number(0);
  Value* parameter = cast(call.graph, call.input(index), DataType::Float32);
  if (element_count(parameter->shape) == 1) return reshape(call.graph, parameter, {});
  const Value* x = call.input(0);
  const int axis = call.axis(1);
  if (block <= 0) return along_axis(call.graph, reshape(call.graph, parameter, {x->shape[axis]}), axis, x->rank());

  const std::int64_t blocks = (x->shape[axis] - 1) / block + 1;
  Integers positions = count_up(x->shape[axis]);
  for (std::int64_t& position : positions) position /= block;
  return take(call.graph, reshape(call.graph, parameter, with_axes(x->shape, axis, axis + 1, {blocks})), axis,
              positions);
}

Values quantize(const Call& call) {
  call.ignore({"saturate", "precision"});
  const std::int64_t named = call.integer("output_dtype", 0);
  DataType type = named != 0 ? element_type(named) : DataType::UInt8;
  if (call.has_input(2)) type = call.input(2)->type;
  if (type != DataType::UInt8 && type != DataType::Int8)
    fail<ModelError>("quantising to {} is not supported; export the model with int8 or uint8", to_string(type));
  Value* x = cast(call.graph, call.input(0), DataType::Float32);
  Value* steps = call.apply(Round, {call.apply(Div, {x, quantisation_parameter(call, 1)})});
  const float lowest = type == DataType::Int8 ? -128 : 0;
  Value* shifted = call.apply(Add, {steps, quantisation_parameter(call, 2)});
  return {cast(call.graph, call.apply(Clip, {shifted}, lowest, lowest + 255), type)};
}

/// One Map, so that folding a model's weights keeps no intermediate copies of them.
Values dequantize(const Call& call) {
  call.ignore({"output_dtype"});
  constexpr DataType kReal = DataType::Float32;
  const ops::Map map{{{Input, call.input(0)->type, {0}},
                      {Input, kReal, {1}},
                      {Input, kReal, {2}},
                      {Cast, kReal, {0}},
                      {Sub, kReal, {3, 2}},
                      {Mul, kReal, {4, 1}}}};
  return {call.graph.add(map, {call.input(0), quantisation_parameter(call, 1), quantisation_parameter(call, 2)})};
}

}  // namespace

Table elementwise_operators() {
  return {{"Abs", direct<Abs>},
          {"Add", direct<Add>},
          {"And", direct<And>},
          {"Cast", cast_by_number},
          {"CastLike", cast_like},
          {"Ceil", direct<Ceil>},
          {"Celu", celu},
          {"Clip", clip},
          {"Cos", direct<Cos>},
          {"Cosh", hyperbolic_cosine},
          {"DequantizeLinear", dequantize},
          {"Div", direct<Div>},
          {"Dropout", dropout},
          {"Elu", elu},
          {"Equal", direct<Equal>},
          {"Erf", direct<Erf>},
          {"Exp", direct<Exp>},
          {"Floor", direct<Floor>},
          {"Gelu", gelu},
          {"Greater", swapped<Less>},
          {"GreaterOrEqual", swapped<LessOrEqual>},
          {"HardSigmoid", hard_sigmoid},
          {"HardSwish", direct<HardSwish>},
          {"Identity", identity},
          {"IsInf", is_inf},
          {"IsNaN", is_nan},
          {"LeakyRelu", leaky_relu},
          {"Less", direct<Less>},
          {"LessOrEqual", direct<LessOrEqual>},
          {"Log", direct<Log>},
          {"Max", chained<Max>},
          {"Mean", mean},
          {"Min", chained<Min>},
          {"Mish", direct<Mish>},
          {"Mod", mod},
          {"Mul", direct<Mul>},
          {"Neg", direct<Neg>},
          {"Not", direct<Not>},
          {"Or", direct<Or>},
          {"PRelu", prelu},
          {"Pow", power},
          {"QuantizeLinear", quantize},
          {"Reciprocal", reciprocal},
          {"Relu", direct<Relu>},
          {"Round", direct<Round>},
          {"Selu", selu},
          {"Shrink", shrink},
          {"Sigmoid", direct<Sigmoid>},
          {"Sign", direct<Sign>},
          {"Sin", direct<Sin>},
          {"Sinh", hyperbolic_sine},
          {"Softplus", direct<Softplus>},
          {"Softsign", softsign},
          {"Sqrt", direct<Sqrt>},
          {"Sub", direct<Sub>},
          {"Sum", chained<Add>},
          {"Swish", swish},
          {"Tan", tangent},
          {"Tanh", direct<Tanh>},
          {"ThresholdedRelu", thresholded_relu},
          {"Where", direct<Where>},
          {"Xor", direct<Xor>}};
}

}  // namespace lobula::operators
