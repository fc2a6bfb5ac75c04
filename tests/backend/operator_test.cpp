#include <cmath>

#include "graph/build.h"
#include "graph/ops/detection.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reductions.h"
#include "support/backends.h"

namespace lobula {
namespace {

using enum ops::Function;

class Operators : public test::GraphTest {
 protected:
  template <class T>
  Tensor integers(const Shape& shape, int lowest, int highest) {
    Tensor tensor(data_type_of<T>(), shape);
    for (T& value : tensor.values<T>()) value = static_cast<T>(std::uniform_int_distribution(lowest, highest)(random));
    return tensor;
  }

  Value* attention_weights(Value* queries, Value* keys_transposed) {
    Value* scores = graph.add(ops::MatMul{}, {queries, keys_transposed});
    return graph.add(ops::Softmax{queries->rank() - 1}, {apply(graph, Mul, {scores, scalar(graph, 0.17F)})});
  }

  /// Boxes on a coarse grid with few distinct scores, so that ties and exact overlaps are common.
  Value* candidates(std::int64_t pictures, std::int64_t count, int scores, int field) {
    Tensor rows(DataType::Float32, {pictures, count, 6});
    const auto pick = [&](int choices) { return static_cast<float>(random() % choices); };
    for (float* row = rows.values<float>().data(); row != rows.values<float>().data() + rows.size(); row += 6) {
      row[0] = pick(field);
      row[1] = pick(field);
      row[2] = row[0] + pick(40);
      row[3] = row[1] + pick(40);
      row[4] = (pick(scores) + 1) / static_cast<float>(scores);
      row[5] = pick(3);
    }
    return input(rows);
  }
};
LOBULA_ON_EVERY_BACKEND(Operators);

TEST_P(Operators, FunctionsOfOneNumber) {
  Value* x = input(noise({3, 5, 37}, 4));
  Values outputs;
  for (const auto function :
       {Neg, Abs,     Sign,     Floor, Ceil,      Round, Sqrt, Exp,         Log,       Sin,  Cos,  Tanh,
        Erf, Sigmoid, Softplus, Relu,  LeakyRelu, Elu,   Clip, HardSigmoid, HardSwish, Silu, Mish, Gelu})
    outputs.push_back(apply(graph, function, {x}, 0.25, 0.5));
  expect_matches_reference(outputs);
}

TEST_P(Operators, ActivationsOfExtremeNumbers) {
  Value* x = input(Tensor::from<float>({8}, {-60000, -200, -30, -0.F, 1e-30F, 30, 200, 60000}));
  Values outputs;
  for (const auto function : {Sigmoid, Softplus, Tanh, Silu, Mish, Gelu})
    outputs.push_back(apply(graph, function, {x}));
  expect_matches_reference(outputs);
}

TEST_P(Operators, FunctionsOfTwoNumbersBroadcast) {
  Value* x = input({3, 1, 7, 20});
  Value* y = input({5, 7, 1});
  Values outputs;
  for (const auto function : {Add, Sub, Mul, Div, Mod, FMod, Min, Max, PRelu, Equal, Less, LessOrEqual})
    outputs.push_back(apply(graph, function, {x, y}));
  outputs.push_back(apply(graph, Pow, {apply(graph, Abs, {x}), y}));
  outputs.push_back(apply(graph, Where, {apply(graph, Not, {apply(graph, Less, {x, y})}), x, scalar(graph, 2)}));
  expect_matches_reference(outputs);
}

TEST_P(Operators, Integers) {
  Value* x = input(integers<std::int64_t>({4, 33}, -20, 20));
  Value* y = input(integers<std::int64_t>({33}, -3, 3));
  Values outputs{cast(graph, x, DataType::Float32), cast(graph, x, DataType::Bool),
                 cast(graph, input(noise({50}, 200)), DataType::UInt8),
                 cast(graph, input(noise({50}, 9)), DataType::Int32)};
  for (const auto function : {Sub, Div, Pow, Mod, FMod, Max, Equal}) outputs.push_back(apply(graph, function, {x, y}));
  expect_matches_reference(outputs);
}

TEST_P(Operators, Reindexing) {
  Value* x = input({2, 6, 16, 24});
  Value* turned = transpose(graph, x, {2, 0, 3, 1});
  expect_matches_reference({x, x, turned, reshape(graph, turned, {4, 1152}), slice(graph, x, 3, 22, 7, -3),
                            slice(graph, x, 1, 2, 0), expand(graph, slice(graph, x, 2, 5, 1), {3, 2, 6, 9, 24}),
                            concat(graph, {x, constant({2, 1, 16, 24}), x}, 1), constant({3})});
}

TEST_P(Operators, ExpressionsAcrossSlicesAndConcats) {
  Value* gates = apply(graph, Sigmoid, {transpose(graph, input({2, 11, 50}), {0, 2, 1})});
  Value* near = apply(graph, Sub, {constant({50, 2}), slice(graph, gates, 2, 0, 2)});
  Value* far = apply(graph, Add, {constant({50, 2}), slice(graph, gates, 2, 2, 2)});
  Value* boxes = concat(graph, {apply(graph, Add, {near, far}), apply(graph, Sub, {far, near})}, 2);
  expect_matches_reference(
      {concat(graph, {apply(graph, Mul, {boxes, constant({50, 4})}), slice(graph, gates, 2, 4, 7)}, 2)});
}

TEST_P(Operators, Reductions) {
  using Kind = ops::Reduce::Kind;
  Value* x = input(integers<float>({3, 300, 9}, -4, 4));  // With ties for the Arg kinds.
  Values outputs{graph.add(ops::Reduce{Kind::Product, 2}, {x}),
                 graph.add(ops::Reduce{Kind::Sum, 0}, {cast(graph, x, DataType::Int64)})};
  for (const Kind kind : {Kind::Sum, Kind::Mean, Kind::Max, Kind::Min, Kind::ArgMax, Kind::ArgMin})
    for (const int axis : {1, 2}) outputs.push_back(graph.add(ops::Reduce{kind, axis}, {x}));
  expect_matches_reference(outputs);
}

TEST_P(Operators, SoftmaxAlongEachAxis) {
  Value* x = input(noise({3, 70, 300}, 30));
  expect_matches_reference(
      {graph.add(ops::Softmax{0}, {x}), graph.add(ops::Softmax{1}, {x}), graph.add(ops::Softmax{2}, {x})});
}

TEST_P(Operators, MeanOfADistribution) {
  Value* x = input(noise({2, 17, 30, 16}, 3));
  Values outputs;
  for (const int axis : {1, 3}) {
    Shape bins{1, 1, 1, 1};
    bins[axis] = x->shape[axis];
    Value* weighted = apply(graph, Mul, {graph.add(ops::Softmax{axis}, {x}), constant(bins)});
    outputs.push_back(graph.add(ops::Reduce{ops::Reduce::Kind::Sum, axis}, {weighted}));
  }
  expect_matches_reference(outputs);
}

TEST_P(Operators, NormalisationOfLargeValues) {
  Value* x = apply(graph, Add, {input(noise({2, 37, 260}, 10)), scalar(graph, 300)});
  expect_matches_reference({graph.add(ops::Normalize{2, 1e-12F}, {x, constant({260}), constant({260})}),
                            graph.add(ops::Normalize{1}, {x, constant({2, 1, 1}), scalar(graph, 1)})});
}

TEST_P(Operators, AFewLongRows) {
  using Kind = ops::Reduce::Kind;
  Value* x = apply(graph, Add, {transpose(graph, input({2, 46 * 54, 5}), {0, 2, 1}), scalar(graph, 30)});
  expect_matches_reference({graph.add(ops::Normalize{2}, {x, constant({5, 1}), constant({5, 1})}),
                            graph.add(ops::Reduce{Kind::Mean, 2}, {x}), graph.add(ops::Reduce{Kind::Max, 2}, {x}),
                            graph.add(ops::Reduce{Kind::Min, 0}, {input({1031, 3})})});
}

TEST_P(Operators, MatrixProducts) {
  Value* a = input({2, 1, 70, 35});
  expect_matches_reference({graph.add(ops::MatMul{}, {a, input({1, 3, 35, 67})}),
                            graph.add(ops::MatMul{}, {a, swap_last_axes(graph, a)}),
                            graph.add(ops::MatMul{}, {constant({1, 1, 5, 70}), a})});
}

TEST_P(Operators, LinearLayers) {
  Value* x = input({2, 37, 50});
  const auto linear = [&](Value* rows, std::int64_t width) {
    return apply(graph, Add,
                 {graph.add(ops::MatMul{}, {rows, constant({1, rows->shape[2], width}, 0.1F)}), constant({width})});
  };
  expect_matches_reference({apply(graph, Add, {x, linear(apply(graph, Relu, {linear(x, 90)}), 50)})});
}

TEST_P(Operators, Attention) {
  const auto heads = [&](std::int64_t rows, std::int64_t depth) {
    return transpose(graph, input({2, rows, 3, depth}), {0, 2, 1, 3});
  };
  Values outputs;
  for (const std::int64_t depth : {32, 20})
    outputs.push_back(
        graph.add(ops::MatMul{},
                  {attention_weights(heads(37, depth), swap_last_axes(graph, heads(425, depth))), heads(425, 64)}));
  expect_matches_reference(outputs, 6);
}

TEST_P(Operators, AttentionWithChannelsFirst) {
  Value* weights = attention_weights(swap_last_axes(graph, input({3, 64, 19})), input({3, 64, 19}));
  expect_matches_reference({graph.add(ops::MatMul{}, {input({3, 32, 19}), swap_last_axes(graph, weights)})});
}

TEST_P(Operators, AttentionSpeltAsVectorProducts) {
  const auto attend = [&](Value* scores) {
    return graph.add(ops::MatMul{}, {graph.add(ops::Softmax{3}, {scores}), input({1, 2, 37, 32})});
  };
  const auto scaled_product = [&](const Shape& left, const Shape& right) {
    return apply(graph, Mul, {graph.add(ops::MatMul{}, {input(left), input(right)}), scalar(graph, 0.25)});
  };
  expect_matches_reference({attend(reshape(graph, scaled_product({2, 37, 1, 16}, {2, 1, 16, 37}), {1, 2, 37, 37})),
                            attend(transpose(graph, scaled_product({1, 2, 37, 16}, {37, 2, 16, 1}), {3, 1, 2, 0})),
                            attend(swap_last_axes(graph, scaled_product({1, 2, 37, 16}, {1, 2, 16, 37})))});
}

TEST_P(Operators, GatherClampsItsIndices) {
  expect_matches_reference(
      {graph.add(ops::Gather{1}, {input({3, 11, 5}), input(integers<std::int64_t>({3, 40, 5}, -15, 15))})});
}

TEST_P(Operators, Resample) {
  Value* x = input({2, 5, 9, 9});
  Value* positions = graph.add_constant(integers<std::int32_t>({14, 4}, 0, 8));
  Value* weights = constant({14, 4});
  expect_matches_reference(
      {graph.add(ops::Resample{2}, {x, positions, weights}), graph.add(ops::Resample{3}, {x, positions, weights})});
}

TEST_P(Operators, DecodeBoxes) {
  Value* rows = input(integers<float>({2, 301, 85}, 0, 30));
  Value* columns = swap_last_axes(graph, input({2, 7, 5000}));
  expect_matches_reference(
      {graph.add(ops::DecodeBoxes{},
                 {slice(graph, rows, 2, 0, 4), slice(graph, rows, 2, 5, 80), slice(graph, rows, 2, 4, 1)}),
       graph.add(ops::DecodeBoxes{false}, {slice(graph, columns, 2, 0, 4), slice(graph, columns, 2, 4, 3)})});
}

TEST_P(Operators, NmsOfFewAndOfNone) {
  Value* thresholds = input(Tensor::from<float>({3, 2}, {0.5, 0.5, 1, 0.5, 0, 1}));
  expect_matches_reference(graph.add_node(ops::Nms{60}, {candidates(3, 77, 10, 20), thresholds}));
}

TEST_P(Operators, NmsOfThousands) {
  Value* thresholds = input(Tensor::from<float>({4, 2}, {0.001F, 0.1F, -1, 0.02F, 0.9F, 0.45F, 0.001F, 0.7F}));
  Values outputs = graph.add_node(ops::Nms{2000}, {candidates(4, 12001, 100000, 100), thresholds});
  for (Value* output : graph.add_node(ops::Nms{900}, {candidates(4, 5000, 2, 60), thresholds}))
    outputs.push_back(output);
  expect_matches_reference(outputs);
}

}  // namespace
}  // namespace lobula
