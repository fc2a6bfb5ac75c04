// Sizes that depend on the data, in the arrangements that exporters make, on every back end.
#include "backend/reference/backend.h"
#include "import/instantiate.h"
#include "passes/rebatch.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula {
namespace {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<float>;
using Names = std::vector<std::string>;
using Attributes = std::map<std::string, Attribute>;

/// A network on one list, "x", which starts with "places" and "picked": where x is positive, and those numbers.
struct Script {
  Script() {
    places = add("Squeeze", {add("NonZero", {add("Greater", {"x", real(0)})}), list({0})});
    picked = add("Gather", {"x", places});
  }

  std::string add(const std::string& type, const Names& inputs, const Attributes& attributes = {}) {
    std::string name = type + std::to_string(network.nodes.size());
    network.nodes.push_back({type, name, inputs, {name}, attributes});
    return name;
  }
  std::string constant(const Tensor& tensor) { return add("Constant", {}, {{"value", tensor}}); }
  std::string real(float value) { return constant(Tensor::from<float>({}, {value})); }
  std::string whole(std::int64_t value) { return constant(Tensor::from<std::int64_t>({}, {value})); }
  std::string list(const Integers& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  std::string join(const Names& parts, std::int64_t axis = 0) { return add("Concat", parts, {{"axis", axis}}); }
  std::string length(const std::string& name) { return add("Gather", {add("Shape", {name}), list({0})}); }

  Graph graph(const Names& outputs, std::int64_t size) {
    network.outputs.clear();
    for (const std::string& name : outputs) network.outputs.push_back({name});
    return instantiate(network, {{size}}, Sizes::Report);
  }

  Network network{.source = "model.onnx", .opset = 17, .inputs = {{"x"}}};
  std::string places;
  std::string picked;
};

class VaryingSizes : public testing::TestWithParam<test::BackendCase>, protected Script {
 protected:
  void SetUp() override {
    if (GetParam().is_gpu) {
      LOBULA_NEEDS_GPU();
    }
  }

  void expect(const Names& outputs, const Reals& x, const std::vector<Reals>& expected) {
    EXPECT_TRUE(has_varying_sizes(network));
    const std::vector<Tensor> actual =
        cut_to_sizes(test::run(*GetParam().open(), graph(outputs, std::ssize(x)), {Tensor::from({std::ssize(x)}, x)},
                               {.precision = GetParam().precision, .poison_memory = true}));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor reals = actual[i].cast(DataType::Float32);
      EXPECT_EQ(Reals(reals.values<float>().begin(), reals.values<float>().end()), expected.at(i)) << outputs[i];
    }
  }
};
LOBULA_ON_EVERY_BACKEND(VaryingSizes);

TEST_P(VaryingSizes, SuppressionAfterAMaskFillsATable) {
  // Each number is a score, and the left edge of a box of width 4.
  const std::string boxes =
      add("Add",
          {add("Mul", {add("Reshape", {picked, list({1, -1, 1})}), constant(Tensor::from<float>({4}, {1, 0, 1, 0}))}),
           constant(Tensor::from<float>({4}, {0, 0, 4, 1}))});
  const std::string selected =
      add("NonMaxSuppression", {boxes, add("Unsqueeze", {picked, list({0, 1})}), list({INT64_MAX}), real(0.5)});
  const std::string numbers = add("Slice", {add("Gather", {selected, whole(2)}, {{"axis", 1}}), list({0}), list({3})});
  const std::string kept = add("Gather", {picked, numbers});
  const std::string table = add("Pad", {kept, join({list({0}), add("Sub", {list({3}), length(kept)})}), real(-1)});
  expect({kept, table}, {5, -9, 6, 1, 0, 0}, {{6, 1}, {6, 1, -1}});
  expect({kept, table}, {1, 5, 9, 13, 17, 21}, {{21, 17, 13}, {21, 17, 13}});
  expect({kept, table}, {0, 0, 0, 0, 0, 0}, {{}, {-1, -1, -1}});
}

TEST_P(VaryingSizes, PartsJoinWithoutGapsAndReductionsStopAtTheCount) {
  const std::string joined = join({picked, add("Slice", {"x", list({0}), list({1})}), add("Neg", {picked})});
  const std::string pairs =
      add("Flatten", {add("Tile", {add("Unsqueeze", {picked, list({1})}), list({1, 2})})}, {{"axis", 0}});
  expect({joined, add("Gather", {joined, whole(-1)}), add("Slice", {joined, list({-3}), list({-1})}), pairs,
          add("ReduceSum", {picked}), add("ArgMin", {picked}), add("Size", {pairs}),
          add("ReduceSum", {add("Mul", {add("Unsqueeze", {picked, list({1})}), picked}), list({1})})},
         {-7, 3, 0, 2, 0}, {{3, 2, -7, -3, -2}, {-2}, {-7, -3}, {3, 3, 2, 2}, {5}, {1}, {4}, {15, 10}});
}

TEST_P(VaryingSizes, CountsSizeOtherTensors) {
  const std::string count = add("Squeeze", {length(picked)});
  const std::string rows = add("Unsqueeze", {add("Range", {whole(0), count, whole(1)}), list({1})});
  expect({add("ScatterND", {"x", rows, picked}), add("ScatterElements", {"x", places, add("Neg", {picked})}),
          add("TopK", {picked, add("Min", {length(picked), list({3})})}, {{"largest", 0}}),
          add("Expand", {real(7), length(picked)}), add("ConstantOfShape", {join({list({2}), length(picked)})})},
         {-7, 3, 0, 2, -1}, {{3, 2, 0, 2, -1}, {-7, -3, 0, -2, -1}, {2, 3}, {7, 7}, {0, 0, 0, 0}});
}

TEST_P(VaryingSizes, BranchesMayDifferInSize) {
  const std::string none = add("Equal", {add("Size", {picked}), whole(0)});
  const std::string either = add("If", {none, constant(Tensor::from<float>({1}, {42})), picked});
  expect({either}, {-1, 3, 4, 5}, {{3, 4, 5}});
  expect({either}, {-1, 0, 0, 0}, {{42}});
}

TEST(VaryingSizeRules, RefuseWhatTheyCannotFollow) {
  Script script;
  const auto refused = [&](const std::string& output, const std::string& cause) {
    test::expect_error<ModelError>([&] { script.graph({output}, 6); }, {"node '" + output + "'", cause, "--outputs"});
  };
  refused(script.add("ReduceMean", {script.picked}), "not supported");
  refused(script.add("Softmax", {script.picked}), "not supported");
  refused(script.add("Reshape", {script.picked, script.list({2, -1})}), "not supported");
  const std::string others = script.add("Size", {script.add("NonZero", {"x"})});
  refused(script.add("ConstantOfShape", {script.add("Sub", {others, script.length(script.picked)})}), "no bound");

  const std::vector<Tensor> outputs =
      reference::evaluate(rebatch(script.graph({script.picked}, 2), 2), {Tensor(DataType::Float32, {4})});
  test::expect_error<InputError>([&] { cut_to_sizes(outputs); }, {"one batch at a time"});
}

TEST(VaryingSizeRules, OnlyTheBranchThatIsTakenNeedFit) {
  Script script;
  const std::string wrong = script.add("Squeeze", {script.add("Loop", {"x"}, {{kInBranch, 1}})}, {{kInBranch, 1}});
  const std::string either =
      script.add("If", {script.add("Equal", {script.length("x"), script.list({1})}), wrong, "x"});
  EXPECT_EQ(script.graph({either}, 6).outputs()[0].value->shape, Shape{6});
  test::expect_error<ModelError>([&] { script.graph({either}, 1); }, {"(Loop)", "not supported"});
}

TEST(VaryingSizeRules, TopKOrdersIntegersThatFloatsCannotTellApart) {
  Script script;
  constexpr std::int64_t kLarge = std::int64_t{1} << 60;
  const std::string top =
      script.add("TopK", {script.list({-kLarge, kLarge + 1, -1, kLarge + 2, kLarge, 1 - kLarge}), script.list({5})});
  EXPECT_TRUE(std::ranges::equal(script.graph({top}, 1).outputs()[0].value->constant.value().values<std::int64_t>(),
                                 Integers{kLarge + 2, kLarge + 1, kLarge, -1, 1 - kLarge}));
}

}  // namespace
}  // namespace lobula
