// What ONNX's own cases leave out: opsets, errors, and the form that an expansion takes.
#include <cmath>
#include <numeric>

#include "backend/reference/backend.h"
#include "base/files.h"
#include "import/instantiate.h"
#include "support/files.h"

namespace lobula {
namespace {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<float>;
using Attributes = std::map<std::string, Attribute>;
using test::expect_error;

Tensor integers(const Integers& values) { return Tensor::from({std::ssize(values)}, values); }
Tensor reals(const Reals& values) { return Tensor::from({std::ssize(values)}, values); }

Tensor counting(const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 0.0F);
  return tensor;
}

/// A model of one node, whose first input is the model's and the rest are weights.
struct OneNode {
  std::string type;
  std::vector<Tensor> inputs;
  Attributes attributes;
  std::int64_t opset = 17;

  Network network() const {
    Network result{"model.onnx", opset, {{"0", inputs[0].type()}},
                   {{"y"}},      {},    {{type, "only", {"0"}, {"y"}, attributes}}};
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      result.nodes[0].inputs.push_back(std::to_string(i));
      result.weights[std::to_string(i)] = inputs[i];
    }
    return result;
  }
  Graph graph() const { return instantiate(network(), {inputs[0].shape()}); }
  Tensor run() const { return reference::evaluate(graph(), {inputs[0]})[0]; }

  std::string primitives() const {
    const Graph expanded = graph();
    std::string names;
    for (const Node* node : expanded.nodes())
      names += std::string(names.empty() ? "" : " ") + std::string(node->op.name());
    return names;
  }
  void expect(const Reals& expected) const {
    const Tensor result = run();
    ASSERT_EQ(result.size(), expected.size()) << type;
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_NEAR(result.values<float>()[i], expected[i], 2e-6) << type << i;
  }
  void expect_exactly(const Integers& expected) const {
    const Tensor result = run();
    EXPECT_TRUE(std::ranges::equal(result.values<std::int64_t>(), expected)) << type;
  }
  void expect_refusal(const std::string& cause) const {
    expect_error<ModelError>([&] { graph(); }, {"model.onnx", "node 'only' (" + type + ")", cause});
  }
};

OneNode linear_resize(const Reals& values, float scale, const std::string& coordinates) {
  return {"Resize",
          {reals(values), Tensor(), reals({scale})},
          {{"mode", "linear"}, {"coordinate_transformation_mode", coordinates}}};
}

TEST(OnnxOperators, LinearResizeFollowsItsCoordinateMode) {
  linear_resize({0, 1}, 2, "half_pixel").expect({0, 0.25, 0.75, 1});
  linear_resize({0, 1}, 2, "align_corners").expect({0, 1.F / 3, 2.F / 3, 1});
  linear_resize({0, 1}, 2, "asymmetric").expect({0, 0.5, 1, 1});
}

TEST(OnnxOperators, CornersAlignEvenWhereTheScaleGivesNoWholeSize) {
  linear_resize({1, 2, 3, 4}, 0.6F, "align_corners").expect({1, 4});
  OneNode cubic = linear_resize({1, 2, 3, 4}, 0.8F, "align_corners");
  cubic.attributes["mode"] = "cubic";
  cubic.expect({1, 2.5, 4});
}

TEST(OnnxOperators, ResizingBeforeOpset11IsAsymmetric) {
  OneNode{"Upsample", {reals({0, 1}), reals({2})}, {{"mode", "linear"}}, 9}.expect({0, 0.5, 1, 1});
  OneNode{"Resize", {reals({0, 1}), reals({2})}, {{"mode", "linear"}}, 10}.expect({0, 0.5, 1, 1});
}

TEST(OnnxOperators, CeilModeKeepsTheLastWindow) {
  OneNode pool{
      "MaxPool", {counting({1, 1, 112, 112})}, {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}}};
  EXPECT_EQ(pool.run().shape(), (Shape{1, 1, 55, 55}));
  pool.attributes["ceil_mode"] = std::int64_t{1};
  const Tensor result = pool.run();
  EXPECT_EQ(result.shape(), (Shape{1, 1, 56, 56}));
  EXPECT_EQ(result.values<float>().back(), 112 * 112 - 1);
}

TEST(OnnxOperators, SoftmaxChangesItsMeaningAtOpset13) {
  OneNode softmax{"Softmax", {Tensor(DataType::Float32, {1, 2, 2})}, {{"axis", std::int64_t{1}}}, 12};
  softmax.expect({0.25, 0.25, 0.25, 0.25});
  softmax.opset = 13;
  softmax.expect({0.5, 0.5, 0.5, 0.5});
}

TEST(OnnxOperators, EarlyOpsetsGiveAttributesForInputs) {
  OneNode{"Slice", {counting({5})}, {{"starts", Integers{1}}, {"ends", Integers{-1}}}, 9}.expect({1, 2, 3});
  OneNode{"Pad", {counting({2})}, {{"pads", Integers{1, 0}}, {"value", 7.F}}, 9}.expect({7, 0, 1});
  OneNode{"Clip", {counting({4})}, {{"min", 1.F}, {"max", 2.F}}, 9}.expect({1, 1, 2, 2});
  OneNode{"ReduceSum", {counting({2, 2})}, {{"axes", Integers{0}}}, 9}.expect({2, 4});
}

TEST(OnnxOperators, RecentActivations) {
  const Tensor x = reals({-1, 2});
  OneNode{"Gelu", {x}}.expect({-0.1586553F, 1.9544997F});
  OneNode{"Gelu", {x}, {{"approximate", "tanh"}}}.expect({-0.1588080F, 1.9545977F});
  OneNode{"Mish", {x}}.expect({-0.3034014F, 1.9439590F});
  OneNode{"Swish", {x}}.expect({-0.2689414F, 1.7615942F});
}

TEST(OnnxOperators, RecentNormalisations) {
  const Attributes groups{{"num_groups", std::int64_t{2}}, {"epsilon", 0.F}};
  const Tensor x = counting({1, 4, 1});
  OneNode{"GroupNormalization", {x, reals({1, 2}), reals({0, 10})}, groups, 18}.expect({-1, 1, 8, 12});
  OneNode{"GroupNormalization", {x, reals({1, 2, 3, 4}), reals({0, 0, 0, 1})}, groups, 21}.expect({-1, 2, -3, 5});
  OneNode{"MeanVarianceNormalization", {reals({3, 7})}, {{"axes", Integers{0}}}}.expect({-1, 1});
  OneNode{"RMSNormalization", {reals({1, 7}), reals({1, 2})}, {{"epsilon", 0.F}}}.expect({0.2F, 2.8F});
  OneNode{"LpNormalization", {Tensor::from<float>({2, 2}, {3, 4, 0, 0})}}.expect({0.6F, 0.8F, 0, 0});
}

TEST(OnnxOperators, IntegersAreExactAndNeverTrap) {
  constexpr std::int64_t kOdd = (std::int64_t{1} << 60) + 1;
  OneNode{"Add", {integers({kOdd}), integers({2})}}.expect_exactly({kOdd + 2});
  OneNode{"ReduceSum", {integers({kOdd, 2})}}.expect_exactly({kOdd + 2});
  OneNode{"Pow", {integers({3}), integers({39})}}.expect_exactly({4052555153018976267});
  OneNode{"Div", {integers({-7, 7, INT64_MIN}), integers({2, 0, -1})}}.expect_exactly({-3, 0, INT64_MIN});
  OneNode{"Mod", {integers({-7, 7, INT64_MIN}), integers({2, 0, -1})}}.expect_exactly({1, 0, 0});
}

TEST(OnnxOperators, ReindexingIsViewsWhereItCanBe) {
  const Tensor x = counting({1, 6, 2, 2});
  EXPECT_EQ((OneNode{"Resize", {x, Tensor(), reals({1, 1, 2, 3})}}.primitives()), "Reshape Expand Reshape");
  EXPECT_EQ((OneNode{"Resize", {x, Tensor(), reals({1, 1, 2, 3})}, {{"mode", "linear"}}}.primitives()),
            "Resample Resample");
  EXPECT_EQ((OneNode{"Gather", {x, integers({-1, 3, 1})}, {{"axis", std::int64_t{1}}}}.primitives()), "Slice");
  EXPECT_EQ((OneNode{"ConvTranspose", {x, counting({6, 3, 2, 2})}, {{"strides", Integers{2, 2}}}}.primitives()),
            "Conv Reshape Transpose Reshape");
  EXPECT_EQ((OneNode{"Shape", {x}}.primitives()), "");
}

TEST(OnnxOperators, TransposedConvolutionInterleavesItsStamps) {
  const Tensor x = Tensor::from<float>({1, 1, 2}, {1, 10});
  const Tensor weights = Tensor::from<float>({1, 2, 2}, {1, 2, 3, 4});
  OneNode{"ConvTranspose", {x, weights, reals({0, 100})}, {{"strides", Integers{2}}}}.expect(
      {1, 2, 10, 20, 103, 104, 130, 140});
  OneNode{"ConvTranspose", {x, weights}, {{"strides", Integers{3}}, {"pads", Integers{2, 0}}}}.expect(
      {0, 10, 20, 0, 30, 40});
}

TEST(OnnxOperators, NegativePaddingCuts) {
  OneNode{"Pad", {reals({1, 2, 3}), integers({-1, 1})}}.expect({2, 3, 0});
  OneNode{"Pad", {reals({1, 2, 3}), integers({-1, 2})}, {{"mode", "reflect"}}}.expect({2, 3, 2, 3});
}

TEST(OnnxOperators, UnsoundNodesAreRefusedByName) {
  const Tensor x = counting({1, 4, 3, 3});
  OneNode{"Conv", {x}}.expect_refusal("input 2 is missing");
  OneNode{"Conv", {x, counting({2, 3, 1, 1})}}.expect_refusal("weights of shape 2x4x1x1");
  OneNode{"Conv", {x, counting({2, 4, 1, 1}), reals({1})}}.expect_refusal("bias");
  OneNode{"Conv", {x, counting({2, 4, 5, 5})}}.expect_refusal("larger input size");
  OneNode{"Conv", {x, counting({2, 4, 1, 1})}, {{"strides", Integers{0, 1}}}}.expect_refusal("'strides' holds 0");
  OneNode{"Conv", {x, counting({2, 4, 1, 1})}, {{"group", std::int64_t{0}}}}.expect_refusal("0 groups");
  OneNode{"MaxPool", {x}}.expect_refusal("'kernel_shape' is missing");
  OneNode{"Reshape", {x, integers({5, -1})}}.expect_refusal("dynamic axes");
  OneNode{"Transpose", {x}, {{"perm", Integers{0, 1, 1, 2}}}}.expect_refusal("twice");
  OneNode{"Concat", {x, counting({1, 4, 2, 3})}, {{"axis", std::int64_t{1}}}}.expect_refusal("cannot be joined");
  OneNode{"Gather", {x, integers({1})}}.expect_refusal("no index 1");
  OneNode{"Softmax", {x}, {{"axis", std::int64_t{4}}}}.expect_refusal("no axis 4");
  OneNode{"Softmax", {x}, {{"axis", 1.F}}}.expect_refusal("wrong type");
  OneNode{"Add", {x, reals({1, 2})}}.expect_refusal("do not broadcast");
  OneNode{"Add", {x, integers({1})}}.expect_refusal("one type");
  OneNode{"MatMul", {x, counting({4, 2})}}.expect_refusal("do not multiply");
  OneNode{"Einsum", {x}, {{"equation", "ab->c"}}}.expect_refusal("equation");
  OneNode{"Resize", {x, Tensor(), reals({1, 1, NAN, 2})}}.expect_refusal("cannot be resized");
  OneNode{"Resize", {x, Tensor(), reals({1, 1, 2, 2})}, {{"mode", "area"}}}.expect_refusal("'linear'");
}

TEST(OnnxOperators, HugeResultsAreRefusedBeforeTheyAreMade) {
  OneNode{"Tile", {counting({2}), integers({INT64_MAX})}}.expect_refusal("limit");
  OneNode{"Pad", {counting({2}), integers({1 << 30, 0})}}.expect_refusal("limit");
  OneNode{"Unsqueeze", {counting({2}), integers({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})}}.expect_refusal("13 axes");
}

TEST(OnnxOperators, ALaterOpsetRunsUnlessItAddsAnAttribute) {
  OneNode relu{"Relu", {reals({-1, 2})}, {}, 99};
  relu.expect({0, 2});
  relu.attributes["ceiling"] = 1.F;
  relu.expect_refusal("attribute 'ceiling' of opset 99");
}

TEST(OnnxOperators, AShapeMayNotDependOnTheData) {
  Network network = OneNode{"Reshape", {counting({1})}}.network();
  network.nodes[0].inputs.emplace_back("0");
  expect_error<ModelError>([&] { instantiate(network, {{1}}); }, {"'0' depends on the data"});
  network.nodes[0].inputs[1] = "lost";
  expect_error<ModelError>([&] { instantiate(network, {{1}}); }, {"node 'only'", "'lost' is not an input"});
}

TEST(OnnxOperators, AllUnknownOperatorsThatMatterAreListedAtOnce) {
  Network network = OneNode{"Relu", {counting({1})}}.network();
  network.nodes.push_back({"Frob", "first", {"y"}, {"a"}});
  network.nodes.push_back({"Frob", "second", {"a"}, {"b"}});
  network.nodes.push_back({"Relu", "third", {"b"}, {"c"}, {}, "com.example"});
  EXPECT_EQ(instantiate(network, {{1}}).nodes().size(), 1);
  network.outputs = {{"c"}};
  expect_error<ModelError>([&] { instantiate(network, {{1}}); }, {"model.onnx", "Frob (node 'first' and 1 more)",
                                                                  "com.example.Relu (node 'third')", "export"});
}

TEST(OnnxOperators, TheManualListsEveryOne) {
  const std::string manual = read_file("docs/onnx.md", 1 << 20);
  for (const std::string_view name : supported_operators())
    EXPECT_NE(manual.find('`' + std::string(name) + '`'), std::string::npos) << name;
}

}  // namespace
}  // namespace lobula
