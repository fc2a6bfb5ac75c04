#include "lobula/extend.h"

#include <cmath>

#include "import/engine_file/engine_file.h"
#include "import/instantiate.h"
#include "lobula/build.h"
#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

/// y is x times `gain`, with its last axis reversed, and `positive` says where x is above 0.
CustomOperator mirror(std::string type) {
  return {"test", std::move(type),
          [](const CustomNode& node) {
            node.attribute<float>("gain");
            return std::vector{node.inputs.at(0), TensorType{DataType::Bool, node.inputs[0].shape}};
          },
          [](const CustomNode& node, std::span<const Tensor> in, std::span<Tensor> out) {
            const std::size_t width = in[0].shape().back();
            for (std::size_t i = 0; i < in[0].size(); ++i) {
              const float x = in[0].values<float>()[i];
              out[0].values<float>()[i + width - 1 - i % width * 2] = x * node.attribute<float>("gain");
              out[1].values<bool>()[i] = x > 0;
            }
          },
          [](const CustomNode& node) {
            return CudaFunction{"constexpr float GAIN = " + std::to_string(node.attribute<float>("gain")) + R"(;
              constexpr int WIDTH = Input0::size(3);
              static_assert(WIDTH == 5 && Input0::size(1) == 8 && Output1::count() == 120, "");
              __device__ void compute(unsigned row, Input0 x, Output0 y, Output1 positive) {
                for (unsigned i = 0; i < WIDTH; ++i) {
                  y.set(row * WIDTH + WIDTH - 1 - i, x[row * WIDTH + i] * GAIN);
                  positive.set(row * WIDTH + i, x[row * WIDTH + i] > 0);
                }
              })",
                                element_count(node.inputs[0].shape) / node.inputs[0].shape.back()};
          }};
}

/// Reads colour_detector()'s output, and gives each object its centre as a keypoint.
CustomHead cells(std::string name, int first_class = 0) {
  return {.name = std::move(name),
          .task = "pose",
          .reads = "one output of 1x7x32",
          .preprocessing = {.scale = {1 / 255.0F, 1 / 255.0F, 1 / 255.0F}},
          .fit =
              [](std::span<const TensorInfo> outputs) {
                return outputs[0].shape == Shape{1, 7, 32} ? std::optional(HeadFit{3, 32, 1}) : std::nullopt;
              },
          .decode =
              [first_class](const NamedTensors& outputs, Size /*input*/, float /*conf*/) {
                const std::span values = outputs.at("output0").values<float>();
                std::vector<Detection> found;
                for (int i = 0; i < 3 * 32; ++i) {
                  const float x = values[i % 32];
                  const float y = values[32 + i % 32];
                  found.push_back({first_class + i / 32, "", values[128 + i], {x - 6, y - 6, x + 6, y + 6}, {{x, y}}});
                }
                return found;
              }};
}

void register_once() {
  static const bool done = [] {
    register_operator(mirror("Mirror"));
    CustomOperator changed = mirror("CpuOnly");
    changed.cuda = {};
    register_operator(changed);
    changed = mirror("BadSource");
    changed.cuda = [](const CustomNode&) { return CudaFunction{"\nno_such_type x;"}; };
    register_operator(changed);
    changed = mirror("Resizes");
    changed.compute = [](const CustomNode&, std::span<const Tensor>, std::span<Tensor> out) { out[0] = Tensor(); };
    register_operator(changed);
    register_head(cells("test-cells"));
    register_head(cells("test-miscounts", 1));
    return true;
  }();
  ASSERT_TRUE(done);
}

/// Between two pools that change nothing, but make a back end store the operands channels-last and in its precision.
Network mirroring(const std::string& type) {
  const std::map<std::string, Attribute> identity{{"kernel_shape", std::vector<std::int64_t>{1, 1}}};
  return {.source = "mirror.onnx",
          .opset = 13,
          .inputs = {{"x", DataType::Float32, {1, 8, 3, 5}}},
          .outputs = {{"y", DataType::Float32, {1, 8, 3, 5}}, {"positive", DataType::Bool, {1, 8, 3, 5}}},
          .nodes = {{"MaxPool", "before", {"x"}, {"a"}, identity},
                    {type, "own", {"a", ""}, {"b", "positive"}, {{"gain", 2.0F}}, "test"},
                    {"MaxPool", "after", {"b"}, {"y"}, identity}}};
}

void expect_mirrors(const auto& model) {
  Tensor x(DataType::Float32, {3, 8, 3, 5});
  for (int i = 0; i < 360; ++i) x.values<float>()[i] = static_cast<float>(i - 100);
  const NamedTensors outputs = model.run_network({{"x", x}});
  for (int i = 0; i < 360; ++i) {
    ASSERT_EQ(outputs.at("y").values<float>()[i], 2 * (i / 5 * 5 + 4 - i % 5 - 100)) << i;
    ASSERT_EQ(outputs.at("positive").values<bool>()[i], i > 100) << i;
  }
}

class Extensions : public OnTarget {
 protected:
  Extensions() { register_once(); }
};
INSTANTIATE_TEST_SUITE_P(On, Extensions, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(Extensions, AnOperatorRunsBetweenOthersAtAnyBatch) {
  expect_mirrors(open_engine(mirroring("Mirror"), options()));
}

TEST_P(Extensions, AHeadsObjectsAreThresholdedSuppressedPlacedAndNamed) {
  ModelOptions with_head = options();
  with_head.head = "test-cells";
  Picture picture = one_object(0, 2);
  paint(picture, 16, 16, {16, 16}, {0, 0, 204});
  const Picture other = one_object(3, 1);
  for (const int exported : {1, 2}) {
    const Engine engine = open_engine(colour_detector(exported), with_head);
    EXPECT_EQ(engine.description().task, "pose");
    const std::vector<Result> results = engine.run(std::vector<PictureView>{other, other, picture}, {});
    expect_close(results[1], {128, 64, {{1, "green", 1, {44, 12, 68, 36}}}}, 0.01F, 0.002F);
    expect_close(results[2], {128, 64, {{2, "blue", 1, {0, 12, 20, 36}}, {2, "blue", 0.6F, {12, 12, 36, 36}}}}, 0.01F,
                 0.002F);
    EXPECT_EQ(results[1].detections.at(0).keypoints, (std::vector<Keypoint>{{56, 24}}));
    EXPECT_EQ(run_one(engine, picture, {.conf = 0.7F}).detections.size(), 1);
    EXPECT_EQ(run_one(engine, picture, {.iou = 0.1F}).detections.size(), 1);
  }
}

class Registering : public testing::Test {
 protected:
  Registering() { register_once(); }
  const ModelOptions on_cpu{.device = "cpu"};
};

TEST_F(Registering, AnOperatorsSourceCompilesOrItsFaultIsShown) {
  if (const std::string why = survey_machine().nvrtc_problem; !why.empty()) GTEST_SKIP() << why;
  const auto compile = [](const std::string& type, DataType precision) {
    return compile_for_gpu(instantiate(mirroring(type), {{1, 8, 3, 5}}), precision);
  };
  for (const DataType precision : {DataType::Float32, DataType::Float16}) EXPECT_GT(compile("Mirror", precision), 0);
  expect_error<ModelError>([&] { compile("CpuOnly", DataType::Float32); }, {"'own'", "CpuOnly", "without CUDA"});
  expect_error<ModelError>([&] { compile("BadSource", DataType::Float32); }, {"source(2)", "no_such_type"});
}

TEST_F(Registering, AnEngineFileHoldsTheirNamesAndAsksForThem) {
  const ScratchFolder folder;
  const auto built = [&](const Network& network, const ModelOptions& options) {
    write_engine_file(folder / "source.lobula", network);
    build(folder / "source.lobula", folder / "built.lobula", options);
    return (folder / "built.lobula").string();
  };
  expect_mirrors(Model(built(mirroring("Mirror"), on_cpu), on_cpu));
  const Model detector(built(colour_detector(), {.device = "cpu", .head = "test-cells"}), on_cpu);
  EXPECT_EQ(detector.run(one_object(1, 1)).detections.at(0).keypoints.size(), 1);

  // As in a program that has registered neither.
  expect_error<ModelError>([&] { built(mirroring("Other"), on_cpu); }, {"test.Other", "register_operator"});
  Network network = colour_detector();
  network.metadata["lobula.head"] = "test-other";
  expect_error<ModelError>([&] { run_one(open_engine(network, on_cpu), Picture(8, 8)); },
                           {"test-other", "register_head"});
}

TEST_F(Registering, MistakesAreNamed) {
  expect_error<InputError>([] { register_operator(mirror("Mirror")); }, {"Mirror", "already"});
  expect_error<InputError>([] { register_operator({"test", "Empty"}); }, {"shape rule"});
  CustomOperator relu = mirror("Relu");
  relu.domain = "ai.onnx";
  expect_error<InputError>([&] { register_operator(relu); }, {"built in"});
  Network network = mirroring("Mirror");
  network.nodes[1].attributes["gain"] = std::int64_t{2};
  expect_error<ModelError>([&] { open_engine(network, on_cpu); }, {"mirror.onnx", "node 'own'", "'gain'", "kind"});
  expect_error<ModelError>([&] { expect_mirrors(open_engine(mirroring("Resizes"), on_cpu)); }, {"Resizes", "1x8x3x5"});

  for (const char* name : {"test-cells", "yolo11"})
    expect_error<InputError>([&] { register_head(cells(name)); }, {name, "already"});
  expect_error<InputError>([] { register_head(cells("My Head")); }, {"small letters"});
  EXPECT_EQ(std::ranges::count(head_names(), "test-cells"), 1);
  const Network unfit = constant_network({{"output0", Tensor(DataType::Float32, {1, 9})}});
  expect_error<ModelError>([&] { open_engine(unfit, {.device = "cpu", .head = "test-cells"}); }, {"1x7x32", "1x9"});
  const Engine miscounting = open_engine(colour_detector(), {.device = "cpu", .head = "test-miscounts"});
  expect_error<ModelError>([&] { run_one(miscounting, one_object(1, 2)); }, {"class 3", "3 classes"});
}

}  // namespace
}  // namespace lobula::test
