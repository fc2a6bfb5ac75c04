#include "passes/rebatch.h"

#include <cmath>

#include "backend/reference/backend.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "import/import.h"
#include "import/instantiate.h"
#include "support/files.h"

namespace lobula {
namespace {

using ops::Function;

constexpr std::int64_t kCopies = 3;

Tensor varied(const Shape& shape, int seed) {
  Tensor tensor(DataType::Float32, shape);
  double angle = seed;
  for (float& value : tensor.values<float>()) value = static_cast<float>(2 * std::sin(angle += 1.7));
  return tensor;
}

Tensor copy_within(const Tensor& stacked, std::int64_t copy, const Shape& shape) {
  const Tensor rows = stacked.reshaped({kCopies, element_count(shape)});
  return Op(ops::Slice{0, copy, 1}).evaluate({&rows, 1})[0].reshaped(shape);
}

class Rebatch : public testing::Test {
 protected:
  Value* input(const Shape& shape) { return graph.add_input("x", {DataType::Float32, shape}); }
  Value* constant(const Shape& shape) { return graph.add_constant(varied(shape, ++seed_)); }
  Value* product(Value* a, Value* b) { return graph.add(ops::MatMul{}, {a, b}); }

  Value* attention(Value* queries, Value* keys, Value* values) {
    Value* scores = product(queries, swap_last_axes(graph, keys));
    return product(graph.add(ops::Softmax{scores->rank() - 1}, {scores}), values);
  }

  /// Returns how many nodes rebatching added.
  std::int64_t expect_copies_match(const Values& outputs) {
    for (Value* output : outputs) graph.add_output("y", output);
    const Graph batched = rebatch(graph, kCopies);
    std::vector<Tensor> inputs;
    for (const Port& port : batched.inputs()) inputs.push_back(varied(port.value->shape, ++seed_));
    const std::vector<Tensor> together = reference::evaluate(batched, inputs);
    for (std::int64_t copy = 0; copy < kCopies; ++copy) {
      std::vector<Tensor> own = inputs;
      for (std::size_t i = 0; i < own.size(); ++i)
        own[i] = copy_within(inputs[i], copy, graph.inputs()[i].value->shape);
      const std::vector<Tensor> alone = reference::evaluate(graph, own);
      for (std::size_t i = 0; i < alone.size(); ++i) {
        Shape shape = alone[i].shape().empty() ? Shape{1} : alone[i].shape();
        shape[0] *= kCopies;
        EXPECT_EQ(together[i].shape(), shape);
        const Tensor part = copy_within(together[i], copy, alone[i].shape());
        EXPECT_TRUE(std::ranges::equal(part.bytes(), alone[i].bytes())) << "output " << i << ", copy " << copy;
      }
    }
    return std::ssize(batched.nodes()) - std::ssize(graph.nodes());
  }

  Graph graph;

 private:
  int seed_ = 0;
};

TEST_F(Rebatch, HeadsFoldedIntoTheFirstAxisAddNoNode) {
  Value* heads = reshape(graph, input({1, 4, 5, 3}), {4, 5, 3});
  EXPECT_EQ(expect_copies_match({reshape(graph, attention(heads, heads, heads), {1, 20, 3})}), 0);
}

TEST_F(Rebatch, RowsTimesWeightsAddNoNode) {
  EXPECT_EQ(
      expect_copies_match({apply(graph, Function::Add, {product(input({5, 4}), constant({4, 3})), constant({3})})}), 0);
}

TEST_F(Rebatch, SequenceFirstAttention) {
  Value* tokens = apply(graph, Function::Add, {transpose(graph, input({1, 6, 5}), {2, 0, 1}), constant({5, 1, 6})});
  Value* heads = transpose(graph, reshape(graph, product(tokens, constant({1, 6, 6})), {5, 2, 3}), {1, 0, 2});
  expect_copies_match({transpose(graph, attention(constant({2, 4, 3}), heads, heads), {1, 0, 2})});
}

TEST_F(Rebatch, OperatorsAlongEveryAxis) {
  Value* x = input({3, 3, 3});
  Value* positions = graph.add_constant(Tensor::from<std::int32_t>({2, 2}, {0, 1, 2, 0}));
  Values outputs;
  for (int axis = 0; axis < 3; ++axis) {
    Value* best = graph.add(ops::Reduce{ops::Reduce::Kind::ArgMax, axis}, {x});
    outputs.insert(outputs.end(),
                   {best, slice(graph, x, axis, 2, 2, -1), concat(graph, {constant({3, 3, 3}), x}, axis),
                    graph.add(ops::Gather{axis}, {x, best}), graph.add(ops::Gather{axis}, {constant({3, 3, 3}), best}),
                    graph.add(ops::Resample{axis}, {x, positions, constant({2, 2})}),
                    graph.add(ops::Softmax{axis}, {x}), graph.add(ops::SoftmaxMean{axis, {0, 1, 2}}, {x}),
                    graph.add(ops::Normalize{axis}, {x, constant({3}), constant({3})}),
                    graph.add(ops::Normalize{axis}, {x, constant({3, 1, 1}), input({3})})});
  }
  expect_copies_match(outputs);
}

TEST_F(Rebatch, EveryWayToBroadcast) {
  const std::vector<Shape> shapes{{}, {1}, {3}, {1, 3}, {3, 1}, {3, 3}, {1, 1, 3}, {2, 1, 1}};
  Values outputs;
  for (const Shape& a : shapes) {
    Value* x = input(a);
    outputs.push_back(expand(graph, x, {2, 3, 3}));
    for (const Shape& b : shapes)
      for (Value* y : {input(b), constant(b)}) outputs.push_back(apply(graph, Function::Sub, {x, y}));
  }
  expect_copies_match(outputs);
}

TEST_F(Rebatch, EveryWayToMultiply) {
  Values outputs;
  for (const auto& [a, b] : std::vector<std::pair<Shape, Shape>>{{{3, 3}, {3, 3}},
                                                                 {{1, 3}, {3, 1}},
                                                                 {{3, 1}, {1, 3}},
                                                                 {{1, 3, 3}, {2, 3, 3}},
                                                                 {{2, 3, 3}, {1, 3, 3}},
                                                                 {{2, 3, 3}, {2, 3, 3}}})
    outputs.insert(outputs.end(),
                   {product(input(a), input(b)), product(constant(a), input(b)), product(input(a), constant(b))});
  expect_copies_match(outputs);
}

TEST_F(Rebatch, ScalarsAndConstantsAtTheEnds) {
  expect_copies_match({reshape(graph, input({1, 1}), {}), input({}), constant({2, 3}), constant({})});
}

TEST_F(Rebatch, ConvolutionsWithOperands) {
  const ops::Conv conv{.epilogue = {{Function::Add, 0, 0, 3}, {Function::PRelu, 0, 0, 4}}};
  Value* x = input({1, 2, 3, 3});
  expect_copies_match(
      {graph.add(conv, {x, constant({2, 2, 1, 1}), constant({2}), constant({1, 2, 3, 3}), constant({2})}),
       graph.add(ops::Conv{}, {x, input({4, 2, 1, 1}), constant({4})})});
}

TEST_F(Rebatch, ADetectorGainsNoNode) {
  LOBULA_NEEDS_ZOO();
  graph = instantiate(import_network(test::zoo() / "onnx/yolo11n.onnx"), {{1, 3, 640, 640}});
  const Graph batched = rebatch(graph, 8);
  EXPECT_EQ(batched.nodes().size(), graph.nodes().size());
  EXPECT_EQ(batched.outputs()[0].value->shape, (Shape{8, 84, 8400}));
}

TEST_F(Rebatch, RefusesABatchPastTheLimit) {
  test::expect_error<InputError>([&] { rebatch(graph, 0); }, {"batch is 0", "1024"});
  test::expect_error<InputError>([&] { rebatch(graph, 1025); }, {"batch is 1025"});
}

}  // namespace
}  // namespace lobula
