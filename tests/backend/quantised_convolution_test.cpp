// Convolutions with Int8 operands, and those that stay FP32 in an FP16 plan.
#include <cmath>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "lobula/error.h"
#include "passes/precision/conversions.h"
#include "support/backends.h"

namespace lobula {
namespace {

using ops::Function;
using ops::Window;

constexpr DataType kInt8 = DataType::Int8;
constexpr DataType kReal = DataType::Float32;
constexpr float kStepsPerUnit = 40;  // Some values of deviation 1 then saturate.

Window square(std::int64_t size, std::int64_t stride = 1, std::int64_t dilation = 1) {
  const std::int64_t pad = (size - 1) * dilation / 2;
  return {{size, size}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

struct Layer {
  std::int64_t filters = 0;
  Window window;
  std::int64_t groups = 1;
  DataType output = kInt8;
  std::vector<Function> epilogue{Function::Silu};
  Value* residual = nullptr;  ///< For the epilogue's Add.
  std::vector<std::int64_t> split;
  bool counts_steps = false;
  bool symmetric = false;  ///< Otherwise Int8 pictures have pad values, and Int8 outputs have offsets.
};

class QuantisedConvolution : public test::GraphTest {
 protected:
  QuantisedConvolution() { int8_is_rounded = true; }

  Tensor bytes(const Shape& shape) { return noise(shape, kStepsPerUnit).cast(kInt8); }
  Value* input_of(DataType type, const Shape& shape) { return type == kInt8 ? input(bytes(shape)) : input(shape); }

  /// Different for each channel.
  Value* around(float middle, const Shape& shape) {
    Tensor numbers(kReal, shape);
    for (float& number : numbers.values<float>()) number = middle * std::uniform_real_distribution(0.6F, 1.4F)(random);
    return graph.add_constant(numbers);
  }

  Values conv(Value* x, const Layer& layer) {
    const Shape shape{layer.filters, x->shape[1] / layer.groups, layer.window.size[0], layer.window.size[1]};
    const float unit = x->type == kInt8 ? kStepsPerUnit : 1;
    const auto deviation = static_cast<float>(1 / std::sqrt(shape[1] * shape[2] * shape[3])) / unit;
    const bool int8_weights = x->type == kInt8 && (layer.groups != layer.filters || layer.groups == 1);
    Values inputs{x, int8_weights ? graph.add_constant(bytes(shape)) : constant(shape, deviation),
                  constant({layer.filters}, 0.5)};
    const auto append = [&](Value* operand) {
      inputs.push_back(operand);
      return static_cast<int>(inputs.size()) - 1;
    };
    ops::Conv op{layer.window, layer.groups, {}, layer.split};
    for (const Function function : layer.epilogue) {
      op.epilogue.push_back({function});
      if (function == Function::Add) op.epilogue.back().operand = append(layer.residual);
      if (function == Function::PRelu) op.epilogue.back().operand = append(around(0.3F, {layer.filters}));
    }
    op.counts_steps = layer.counts_steps;
    const float gain = layer.counts_steps ? kStepsPerUnit : 1;
    const bool has_factors = layer.output == kInt8 && !layer.counts_steps;
    if (int8_weights) op.weight_scales = append(around(gain * deviation / kStepsPerUnit, {layer.filters}));
    if (layer.residual != nullptr && layer.residual->type == kInt8)
      op.residual_scales = append(around(gain / kStepsPerUnit, {layer.filters}));
    if (has_factors) op.output_factors = append(around(kStepsPerUnit, {layer.filters}));
    if (!layer.symmetric && has_factors) op.output_offsets = append(around(-50, {layer.filters}));
    if (!layer.symmetric && int8_weights && layer.window != Window{})
      op.pad_values = append(graph.add_constant(bytes({x->shape[1]}).cast(kReal)));
    return graph.add_node(op, inputs);
  }

  void check(const Values& outputs) { expect_matches_reference(outputs, GetParam().precision == kReal ? 0 : 8); }
  void check(const Shape& pictures, const Layer& layer) { check(conv(input_of(kInt8, pictures), layer)); }

  /// Every mixture of types that has an Int8 in it.
  void check_residuals(const Shape& pictures, Layer layer) {
    Values outputs;
    for (int mixture = 1; mixture < 8; ++mixture) {
      const auto type = [&](int bit) { return (mixture >> bit & 1) != 0 ? kInt8 : kReal; };
      layer.residual = input_of(type(0), {pictures[0], layer.filters, pictures[2], pictures[3]});
      layer.output = type(1);
      outputs.push_back(conv(input_of(type(2), pictures), layer)[0]);
    }
    check(outputs);
  }
};
LOBULA_ON_EVERY_BACKEND(QuantisedConvolution);

TEST_P(QuantisedConvolution, Pointwise) { check({2, 19, 13, 31}, {21}); }
TEST_P(QuantisedConvolution, PointwiseDeep) { check({1, 600, 7, 9}, {300}); }
TEST_P(QuantisedConvolution, PointwiseOfManyTiles) { check({2, 48, 131, 133}, {40}); }
TEST_P(QuantisedConvolution, PointwiseStrided) { check({2, 72, 15, 14}, {80, square(1, 2)}); }
TEST_P(QuantisedConvolution, OnePixelToReal) { check({5, 100, 1, 1}, {.filters = 1, .output = kReal}); }
TEST_P(QuantisedConvolution, ThreeByThree) { check({3, 19, 13, 31}, {21, square(3)}); }
TEST_P(QuantisedConvolution, ThreeByThreeDeep) { check({1, 200, 12, 13}, {136, square(3)}); }
TEST_P(QuantisedConvolution, ThreeByThreeOfManyTiles) { check({2, 8, 163, 170}, {16, square(3)}); }
TEST_P(QuantisedConvolution, StridedToReal) { check({2, 40, 37, 26}, {72, square(3, 2), 1, kReal}); }
TEST_P(QuantisedConvolution, Dilated) { check({2, 32, 17, 21}, {24, square(3, 1, 3)}); }
TEST_P(QuantisedConvolution, Lopsided) { check({2, 13, 18, 25}, {35, {{2, 5}, {2, 1}, {1, 1}, {0, 3}, {1, 0}}}); }
TEST_P(QuantisedConvolution, Grouped) { check({2, 18, 9, 10}, {21, square(3), 3}); }
TEST_P(QuantisedConvolution, DepthwiseStrided) { check({1, 80, 21, 18}, {80, square(5, 2), 80}); }
TEST_P(QuantisedConvolution, Slopes) { check({1, 24, 9, 7}, {.filters = 20, .epilogue = {Function::PRelu}}); }

TEST_P(QuantisedConvolution, Symmetric) {
  check({2, 40, 13, 31}, {.filters = 48, .window = square(3), .symmetric = true});
}

TEST_P(QuantisedConvolution, CountedInSteps) {
  Value* x = conv(input_of(kInt8, {2, 32, 14, 13}),
                  {.filters = 64, .window = square(3), .epilogue = {}, .counts_steps = true})[0];
  Value* residual = input_of(kInt8, {2, 256, 14, 13});
  check({x, conv(input_of(kInt8, x->shape),
                 {.filters = 256, .epilogue = {Function::Add}, .residual = residual, .counts_steps = true})[0]});
}

TEST_P(QuantisedConvolution, PicturesThatAreAllEdge) {
  check({conv(input_of(kInt8, {3, 32, 1, 1}), {32, square(3)})[0],
         conv(input_of(kInt8, {2, 32, 2, 3}), {16, square(5)})[0],
         conv(input_of(kInt8, {2, 32, 2, 1}), {16, square(3, 2)})[0]});
}

TEST_P(QuantisedConvolution, EdgesUnderAFusedPool) {
  Value* sums = conv(input_of(kInt8, {2, 32, 24, 16}), {64, square(3)})[0];
  check({graph.add(ops::Pool{ops::Pool::Kind::Max, {{2, 2}, {2, 2}}}, {sums})});
}

TEST_P(QuantisedConvolution, ChainsOfRealLayersWriteInt8) {
  Value* dense = conv(input({2, 32, 20, 24}), {32, square(3), 1, kReal})[0];
  Value* depthwise = conv(input({2, 64, 20, 24}), {64, square(3), 64, kReal})[0];
  check({conv(dense, {48})[0], conv(depthwise, {32})[0]});
}

TEST_P(QuantisedConvolution, StemsWriteInt8) {
  check({conv(input({2, 3, 67, 131}), {16, square(3, 2)})[0], conv(input({1, 3, 45, 39}), {70, square(7, 2)})[0]});
}

TEST_P(QuantisedConvolution, StemsPoolInt8) {
  Value* x = conv(input({3, 3, 70, 91}), {.filters = 64, .window = square(7, 2), .epilogue = {Function::Relu}})[0];
  check({graph.add(ops::Pool{ops::Pool::Kind::Max, square(3, 2)}, {x})});
}

TEST_P(QuantisedConvolution, ResidualAfterTheActivation) {
  check_residuals({2, 24, 13, 11}, {.filters = 44, .window = square(3), .epilogue = {Function::Silu, Function::Add}});
}

TEST_P(QuantisedConvolution, ResidualBeforeTheActivation) {
  Value* residual = input_of(kInt8, {2, 256, 14, 14});
  check({2, 64, 14, 14}, {.filters = 256, .epilogue = {Function::Add, Function::Relu}, .residual = residual});
}

TEST_P(QuantisedConvolution, DepthwiseWithResidual) {
  check_residuals({2, 22, 13, 11}, {22, square(3), 22, kInt8, {Function::Add}});
}

TEST_P(QuantisedConvolution, Splits) {
  Values outputs = conv(input_of(kInt8, {2, 32, 14, 15}), {.filters = 77, .split = {16, 32, 29}});
  for (Value* part : conv(input_of(kInt8, {2, 32, 14, 15}), {.filters = 48, .output = kReal, .split = {32, 16}}))
    outputs.push_back(part);
  check(outputs);
}

TEST_P(QuantisedConvolution, TiesGoToEvenAndLargeResultsSaturate) {
  Tensor ramp(kInt8, {1, 16, 4, 4});
  for (int i = 0; i < 256; ++i) ramp.values<std::int8_t>()[i] = static_cast<std::int8_t>(i - 128);
  Tensor identity(kInt8, {16, 16, 1, 1});
  for (int i = 0; i < 16; ++i) identity.values<std::int8_t>()[i * 17] = 1;
  const auto all = [&](float number) { return graph.add_constant(Tensor::from({16}, std::vector(16, number))); };
  const ops::Conv op{.weight_scales = 3, .output_factors = 4};
  const Value* known =
      graph.add(op, {graph.add_constant(ramp), graph.add_constant(identity), all(0), all(0.5), all(3)});
  for (const auto& [x, y] : {std::pair{-128, -128}, {-3, -4}, {-1, -2}, {1, 2}, {3, 4}, {5, 8}, {100, 127}})
    EXPECT_EQ(known->constant.value().values<std::int8_t>()[x + 128], y) << x;

  int8_is_rounded = false;
  check({graph.add(op, {input(ramp), graph.add_constant(identity), all(0), all(0.5), all(3)})});
}

TEST_P(QuantisedConvolution, ConcatUpsamplingAndPoolsMoveBytes) {
  Values parts{input_of(kInt8, {2, 32, 10, 14})};
  for (int i = 0; i < 2; ++i) parts.push_back(graph.add(ops::Pool{ops::Pool::Kind::Max, square(5)}, {parts.back()}));
  Value* coarse = reshape(graph, input_of(kInt8, {2, 24, 5, 7}), {2, 24, 5, 1, 7, 1});
  parts.push_back(reshape(graph, expand(graph, coarse, {2, 24, 5, 2, 7, 2}), {2, 24, 10, 14}));
  parts.push_back(graph.add(ops::Pool{ops::Pool::Kind::Max, square(3, 2)}, {input_of(kInt8, {2, 21, 19, 27})}));
  Value* whole = concat(graph, parts, 1);
  int8_is_rounded = false;
  check({whole, conv(whole, {.filters = 24, .output = kReal})[0]});
}

TEST_P(QuantisedConvolution, MapsConvertOnEitherSide) {
  const Shape channels{24, 1, 1};
  Value* x =
      graph.add(quantising_map(), {input({2, 24, 9, 11}), around(kStepsPerUnit, channels), around(-50, channels)});
  check({conv(x, {.filters = 16, .output = kReal})[0],
         apply(graph, Function::Mul, {cast(graph, x, kReal), around(1 / kStepsPerUnit, channels)})});
}

TEST_P(QuantisedConvolution, LayersThatKeepFp32HoldWhatAHalfCannot) {
  const auto wide = [&](Value* x, float weight) {
    return graph.add(ops::Conv{.keeps_fp32 = true}, {x, around(weight, {16, x->shape[1], 1, 1}), constant({16})});
  };
  Value* narrow = conv(input({1, 16, 6, 7}), {.filters = 16, .output = kReal, .epilogue = {Function::Sigmoid}})[0];
  Value* huge = wide(narrow, 1e5F);
  Value* pooled = graph.add(ops::Pool{.window = square(3), .keeps_fp32 = true}, {huge});
  Value* joined = concat(graph, {narrow, apply(graph, Function::Abs, {huge}), pooled}, 1);
  expect_matches_reference({conv(wide(joined, 4e-8F), {.filters = 8, .output = kReal})[0]});
}

TEST(QuantisedConv, RefusesTypesWithoutTheirScales) {
  const ValueType pictures{kInt8, {1, 8, 4, 4}};
  const ValueType weights{kInt8, {6, 8, 1, 1}};
  const ValueType numbers{kReal, {6}};
  const auto infer = [](const ops::Conv& conv, const std::vector<ValueType>& inputs) { return conv.infer(inputs)[0]; };
  EXPECT_EQ(infer({.weight_scales = 3}, {pictures, weights, numbers, numbers}).type, kReal);
  EXPECT_THROW(infer({}, {pictures, weights, numbers}), ModelError);
  EXPECT_THROW(infer({.weight_scales = 3, .output_offsets = 3}, {pictures, weights, numbers, numbers}), ModelError);
  EXPECT_THROW(infer({.weight_scales = 3, .pad_values = 3}, {pictures, weights, numbers, numbers}), ModelError);
  EXPECT_THROW(infer({}, {pictures, {kReal, weights.shape}, numbers}), ModelError);
  EXPECT_THROW(infer({.weight_scales = 3}, {{kReal, pictures.shape}, weights, numbers, numbers}), ModelError);
  EXPECT_THROW(infer({.weight_scales = 3, .output_factors = 4}, {pictures, weights, numbers, numbers}), ModelError);
}

}  // namespace
}  // namespace lobula
