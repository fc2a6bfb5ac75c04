#include <cmath>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "support/backends.h"

namespace lobula {
namespace {

using ops::Function;
using ops::Window;

Window square(std::int64_t size, std::int64_t stride = 1, std::int64_t dilation = 1) {
  const std::int64_t pad = (size - 1) * dilation / 2;
  return {{size, size}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

class Convolution : public test::GraphTest {
 protected:
  Value* conv(Value* x, std::int64_t filters, const Window& window = {}, std::int64_t groups = 1) {
    const Shape shape{filters, x->shape[1] / groups, window.size[0], window.size[1]};
    const auto deviation = static_cast<float>(1 / std::sqrt(shape[1] * shape[2] * shape[3]));
    return graph.add(ops::Conv{window, groups}, {x, constant(shape, deviation), constant({filters}, 0.5)});
  }
  Value* silu(Value* x) { return apply(graph, Function::Mul, {x, apply(graph, Function::Sigmoid, {x})}); }
  Value* add(Value* x, Value* y) { return apply(graph, Function::Add, {x, y}); }
  Value* upsampled(Value* x, std::int64_t repeat) {
    const Shape& s = x->shape;
    Value* repeated =
        expand(graph, reshape(graph, x, {s[0], s[1], s[2], 1, s[3], 1}), {s[0], s[1], s[2], repeat, s[3], repeat});
    return reshape(graph, repeated, {s[0], s[1], s[2] * repeat, s[3] * repeat});
  }

  void check(const Shape& pictures, std::int64_t filters, const Window& window = {}, std::int64_t groups = 1) {
    check_tactics({silu(conv(input(pictures), filters, window, groups))});
  }
  void check_tactics(const Values& outputs) {
    expect_matches_reference(outputs, GetParam().precision == DataType::Float16 ? 8 : 4);
  }
};
LOBULA_ON_EVERY_BACKEND(Convolution);

TEST_P(Convolution, Pointwise) { check({2, 19, 13, 31}, 21); }
TEST_P(Convolution, PointwiseDeep) { check({1, 600, 7, 9}, 300); }
TEST_P(Convolution, PointwiseOfManyTiles) { check({3, 48, 201, 203}, 40); }
TEST_P(Convolution, PointwiseStrided) { check({2, 72, 15, 14}, 80, square(1, 2)); }
TEST_P(Convolution, OnePixel) { check({5, 100, 1, 1}, 1); }
TEST_P(Convolution, ThreeByThree) { check({3, 19, 13, 31}, 21, square(3)); }
TEST_P(Convolution, ThreeByThreeDeep) { check({1, 200, 20, 20}, 136, square(3)); }
TEST_P(Convolution, ThreeByThreeOfManyTiles) { check({4, 8, 163, 170}, 16, square(3)); }
TEST_P(Convolution, ThreeByThreeDeepOfManyTiles) { check({4, 80, 75, 70}, 48, square(3)); }
TEST_P(Convolution, Strided) { check({2, 40, 37, 26}, 72, square(3, 2)); }
TEST_P(Convolution, StridedOfManyTiles) { check({3, 16, 241, 250}, 32, square(3, 2)); }
TEST_P(Convolution, Dilated) { check({2, 24, 17, 21}, 24, square(3, 1, 3)); }
TEST_P(Convolution, SevenBySeven) { check({1, 37, 11, 23}, 19, square(7)); }
TEST_P(Convolution, WindowLargerThanPicture) { check({2, 16, 2, 3}, 16, square(5)); }
TEST_P(Convolution, Lopsided) { check({2, 13, 18, 25}, 35, {{2, 5}, {2, 1}, {1, 1}, {0, 3}, {1, 0}}); }
TEST_P(Convolution, UnevenPadding) { check({3, 70, 9, 12}, 20, {{3, 4}, {1, 1}, {2, 1}, {0, 4}, {5, 1}}); }
TEST_P(Convolution, HugeStride) { check({1, 9, 40, 40}, 10, {{3, 3}, {11, 9}}); }
TEST_P(Convolution, Grouped) { check({2, 18, 9, 10}, 21, square(3), 3); }
TEST_P(Convolution, GroupedEvenly) { check({1, 32, 9, 10}, 160, square(3, 2), 2); }
TEST_P(Convolution, GroupedInFours) { check({2, 64, 9, 10}, 64, square(3), 16); }
TEST_P(Convolution, Stem) { check({2, 3, 67, 131}, 16, square(3, 2)); }
TEST_P(Convolution, StemOfManyTiles) { check({3, 3, 300, 410}, 8, square(3)); }
TEST_P(Convolution, StemSixBySix) { check({1, 3, 70, 66}, 24, {{6, 6}, {2, 2}, {1, 1}, {2, 2}, {2, 2}}); }
TEST_P(Convolution, StemGreyAndWide) { check({2, 1, 45, 39}, 70, square(7, 2)); }
TEST_P(Convolution, StemOfPatches) { check({1, 3, 64, 48}, 96, {{16, 16}, {16, 16}}); }
TEST_P(Convolution, Depthwise) { check({2, 22, 13, 31}, 22, square(3), 22); }
TEST_P(Convolution, DepthwiseStrided) { check({1, 80, 21, 18}, 80, square(5, 2), 80); }
TEST_P(Convolution, DepthwiseDilated) { check({1, 16, 15, 14}, 16, square(7, 1, 2), 16); }
TEST_P(Convolution, DepthwiseWithTwoFiltersEach) { check({1, 6, 9, 9}, 12, square(3), 6); }

TEST_P(Convolution, ResidualBeforeAndAfterTheActivation) {
  Value* x = input({3, 44, 61, 70});
  check_tactics({add(x, silu(conv(x, 44, square(3)))), apply(graph, Function::Relu, {add(conv(x, 44), x)}),
                 add(conv(x, 44, square(3), 44), x)});
}

TEST_P(Convolution, EveryActivation) {
  using enum Function;
  Values outputs;
  for (const Function function :
       {Relu, LeakyRelu, Elu, Clip, Sigmoid, Tanh, Softplus, HardSigmoid, HardSwish, Mish, Gelu})
    outputs.push_back(apply(graph, function, {conv(input({1, 8, 5, 7}), 20)}, 0.125, 0.75));
  outputs.push_back(apply(graph, PRelu, {conv(input({1, 8, 5, 7}), 20), constant({20, 1, 1})}));
  expect_matches_reference(outputs);
}

TEST_P(Convolution, BatchNormalisationIsFolded) {
  Value* scaled = apply(graph, Function::Mul, {constant({1, 12, 1, 1}, 0.5), conv(input({2, 9, 6, 5}), 12, square(3))});
  expect_matches_reference({silu(add(scaled, constant({12, 1, 1})))});
}

TEST_P(Convolution, SplitAndConcatInPlace) {
  Value* both = silu(conv(input({2, 24, 19, 21}), 32));
  Value* second = slice(graph, both, 1, 16, 16);
  Value* inner = add(second, silu(conv(second, 16, square(3))));
  check_tactics({conv(concat(graph, {slice(graph, both, 1, 0, 16), second, inner}, 1), 24)});
}

TEST_P(Convolution, ConcatOfUnalignedParts) {
  Value* x = input({2, 16, 9, 11});
  expect_matches_reference({conv(concat(graph, {conv(x, 38), conv(x, 19, square(3)), x}, 1), 16, square(3))});
}

TEST_P(Convolution, SiblingsAndSlicesHaveOutputsOfTheirOwn) {
  Value* x = input({2, 32, 14, 15});
  Value* whole = conv(x, 45, square(3));
  check_tactics({silu(conv(x, 24)), silu(conv(x, 40)), slice(graph, whole, 1, 0, 16), slice(graph, whole, 1, 16, 29)});
}

TEST_P(Convolution, LevelsJoinAlongTheirPixels) {
  Values levels;
  for (const std::int64_t side : {12, 6, 3})
    levels.push_back(reshape(graph, conv(input({3, 16, side, side}), 24), {3, 24, side * side}));
  expect_matches_reference({apply(graph, Function::Sigmoid, {concat(graph, levels, 2)})});
}

TEST_P(Convolution, UpsamplingIntoAConcat) {
  Value* fine = upsampled(conv(input({2, 16, 5, 7}), 24), 2);
  Value* other = conv(input({2, 8, 10, 14}), 16);
  check_tactics({conv(concat(graph, {fine, other}, 1), 16), silu(conv(concat(graph, {other, fine}, 1), 35)),
                 conv(concat(graph, {other, fine}, 1), 16, square(3))});
}

TEST_P(Convolution, UpsampledResidual) {
  Value* x = input({2, 16, 15, 21});
  check_tactics({silu(add(conv(x, 40, square(3)), upsampled(conv(input({2, 16, 5, 7}), 40), 3)))});
}

TEST_P(Convolution, PointwiseLayersAfterAWindow) {
  Value* x = input({3, 40, 53, 47});
  Value* two = silu(conv(silu(conv(x, 72, square(3, 2))), 19));
  Value* three = conv(silu(conv(silu(conv(x, 24, square(3))), 44)), 40);
  check_tactics({two, add(three, x)});
}

TEST_P(Convolution, WidePointwiseLayerAfterAnother) {
  Value* x = input({2, 64, 91, 100});
  check_tactics({conv(apply(graph, Function::Sigmoid, {conv(x, 56)}), 300)});
}

TEST_P(Convolution, PointwiseLayersAfterADepthwise) {
  Value* x = silu(conv(silu(conv(input({3, 83, 57, 60}), 83, square(3), 83)), 80));
  check_tactics({conv(silu(conv(silu(conv(x, 80, square(5, 2), 80)), 48)), 21)});
}

TEST_P(Convolution, SeparableLayersAfterAStem) {
  const auto relu = [&](Value* x) { return apply(graph, Function::Relu, {x}); };
  Value* x = relu(conv(input({2, 3, 75, 90}), 16, square(3, 2)));
  x = relu(conv(relu(conv(x, 16, square(3), 16)), 70));
  x = conv(conv(x, 70, {{3, 3}, {3, 2}, {1, 1}, {0, 2}, {4, 0}}, 70), 19);
  check_tactics({add(conv(x, 19, square(3), 19), input(x->shape))});
}

TEST_P(Convolution, MiddleLayerWiderThanAnyTile) {
  Value* x = conv(input({8, 48, 56, 56}), 48, square(3), 48);
  check_tactics({conv(apply(graph, Function::Relu, {conv(x, 288)}), 48)});
}

TEST_P(Convolution, MaxPoolAfterAWindow) {
  Value* x = silu(conv(input({3, 24, 86, 74}), 44, square(3)));
  check_tactics({graph.add(ops::Pool{ops::Pool::Kind::Max, {{2, 2}, {2, 2}}}, {x})});
}

TEST_P(Convolution, MaxPoolsAfterStems) {
  const auto pooled = [&](Value* x, const Window& window, bool ceil_mode) {
    return graph.add(ops::Pool{ops::Pool::Kind::Max, window, ceil_mode}, {x});
  };
  check_tactics({pooled(conv(input({5, 3, 150, 263}), 64, square(7, 2)), square(3, 2), false),
                 pooled(silu(conv(input({2, 1, 38, 45}), 16, square(3))), {{3, 3}, {2, 2}}, true),
                 pooled(conv(input({2, 4, 37, 70}), 48, square(3)), {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {1, 1}}, false)});
}

TEST_P(Convolution, MaxPoolsAfterStridedStems) {
  const auto pooled = [&](Value* x, const Window& window, bool ceil_mode) {
    return graph.add(ops::Pool{ops::Pool::Kind::Max, window, ceil_mode}, {x});
  };
  const auto relu = [&](Value* x) { return apply(graph, Function::Relu, {x}); };
  const Window lopsided{{5, 4}, {1, 2}, {1, 1}, {3, 0}, {0, 2}};
  check_tactics({pooled(relu(conv(input({150, 3, 64, 32}), 64, square(7, 2))), square(3, 2), false),
                 pooled(relu(conv(input({2, 1, 71, 63}), 48, square(3, 2))), {{3, 3}, {2, 2}}, true),
                 pooled(conv(input({2, 4, 39, 70}), 37, lopsided), {{3, 3}, {2, 2}}, false),
                 // SiLU falls before it rises, so it cannot wait until after the pool.
                 pooled(silu(conv(input({1, 3, 45, 50}), 64, square(7, 2))), square(3, 2), true)});
}

TEST_P(Convolution, PooledStemsThatEndWithinAStrip) {
  Values outputs;
  for (const std::int64_t width : {19, 23, 27})
    outputs.push_back(
        graph.add(ops::Pool{ops::Pool::Kind::Max, square(3, 2)}, {conv(input({1, 1, 21, width}), 37, square(5, 2))}));
  check_tactics(outputs);
}

TEST_P(Convolution, PooledStemsWriteIntoAConcatenation) {
  Value* x = input({2, 3, 41, 61});
  Values parts;
  for (const Function function : {Function::LeakyRelu, Function::Clip}) {
    Value* y = apply(graph, function, {conv(x, 40, square(5, 2))}, 0.125F, 1.5F);
    parts.push_back(graph.add(ops::Pool{ops::Pool::Kind::Max, square(3, 2)}, {y}));
  }
  check_tactics({conv(concat(graph, parts, 1), 8)});
}

TEST_P(Convolution, MaxPoolsAfterThinLayers) {
  const auto pooled = [&](Value* x, const Window& window) {
    return graph.add(ops::Pool{ops::Pool::Kind::Max, window, /*ceil_mode=*/true}, {x});
  };
  check_tactics({conv(pooled(conv(conv(input({2, 8, 23, 31}), 21), 21, square(3), 21), {{2, 2}, {2, 2}}), 8),
                 pooled(conv(input({1, 8, 9, 2}), 70), {{2, 3}, {3, 1}, {1, 1}, {1, 2}, {0, 2}})});
}

TEST_P(Convolution, Pools) {
  using Kind = ops::Pool::Kind;
  Value* x = input({2, 21, 14, 17});
  Values outputs;
  for (const Kind kind : {Kind::Max, Kind::Average, Kind::PaddedAverage}) {
    outputs.push_back(graph.add(ops::Pool{kind, square(5)}, {x}));
    outputs.push_back(graph.add(ops::Pool{kind, {{3, 2}, {2, 3}, {1, 2}, {1, 0}, {0, 1}}, true}, {x}));
  }
  expect_matches_reference(outputs);
}

TEST_P(Convolution, PeaksEqualTheirMaxPool) {
  Value* heat = apply(graph, Function::Sigmoid, {input({2, 8, 14, 17})});
  Value* highest = graph.add(ops::Pool{ops::Pool::Kind::Max, square(3)}, {heat});
  expect_matches_reference({apply(graph, Function::Equal, {highest, heat})});
}

TEST_P(Convolution, PyramidOfPools) {
  Values levels{conv(input({2, 16, 20, 13}), 24)};
  for (int i = 0; i < 3; ++i) levels.push_back(graph.add(ops::Pool{ops::Pool::Kind::Max, square(5)}, {levels.back()}));
  expect_matches_reference({concat(graph, levels, 1)});
}

}  // namespace
}  // namespace lobula
