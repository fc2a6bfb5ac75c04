// TensorRT's plugin nodes, on cases small enough to work out by hand.
#include <cmath>
#include <numbers>

#include "backend/reference/backend.h"
#include "import/instantiate.h"
#include "support/files.h"

namespace lobula {
namespace {

using Reals = std::vector<float>;
using Attributes = std::map<std::string, Attribute>;

struct Plugin {
  std::string type;
  std::vector<Tensor> inputs;
  Attributes attributes;
  std::size_t outputs = 4;

  Plugin with(const Attributes& changes) const {
    Plugin changed = *this;
    for (const auto& [name, value] : changes) changed.attributes[name] = value;
    return changed;
  }

  std::vector<Tensor> run() const {
    Network network{.source = "model.onnx", .opset = 12, .nodes = {{type, "nms", {}, {}, attributes, "TRT"}}};
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) {
      network.inputs.push_back({network.nodes[0].inputs.emplace_back("in" + std::to_string(shapes.size()))});
      shapes.push_back(input.shape());
    }
    for (std::size_t i = 0; i < outputs; ++i)
      network.outputs.push_back({network.nodes[0].outputs.emplace_back("out" + std::to_string(i))});
    return reference::evaluate(instantiate(network, shapes), inputs);
  }

  void expect(std::size_t output, const Reals& expected) const {
    const Tensor actual = run().at(output).cast(DataType::Float32);
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_NEAR(actual.values<float>()[i], expected[i], 1e-5) << "output " << output << " at " << i;
  }
};

// The outputs.
constexpr std::size_t kCount = 0;
constexpr std::size_t kBoxes = 1;
constexpr std::size_t kScores = 2;
constexpr std::size_t kClasses = 3;
constexpr std::size_t kCandidates = 4;

// The first two overlap by an IoU of exactly a half.
const Tensor& three_boxes() {
  static const Tensor kAll = Tensor::from<float>({1, 3, 4}, {0, 0, 3, 1, 1, 0, 4, 1, 10, 10, 12, 14});
  return kAll;
}
Tensor two_classes() { return Tensor::from<float>({1, 3, 2}, {0.9F, 0.6F, 0.8F, 0.1F, 0.1F, 0.25F}); }

Plugin efficient(const std::string& type = "EfficientNMS_TRT") {
  return {type,
          {three_boxes(), two_classes()},
          {{"score_threshold", 0.25F},
           {"iou_threshold", 0.5F},
           {"max_output_boxes", 4},
           {"background_class", std::vector<std::int64_t>{-1}},
           {"plugin_version", "1"}}};
}

TEST(PluginNodes, EfficientNmsRanksPairsAndIncludesItsThresholds) {
  Plugin plugin = efficient("EfficientIdxNMS_TRT");
  plugin.outputs = 5;
  plugin.expect(kCount, {3});
  plugin.expect(kBoxes, {0, 0, 3, 1, 0, 0, 3, 1, 10, 10, 12, 14, 0, 0, 0, 0});
  plugin.expect(kScores, {0.9F, 0.6F, 0.25F, 0});
  plugin.expect(kClasses, {0, 1, 1, 0});
  plugin.expect(kCandidates, {0, 0, 2, 0});
  const std::vector<Tensor> outputs = plugin.run();
  EXPECT_EQ(outputs[kCount].shape(), (Shape{1, 1}));
  for (const std::size_t output : {kCount, kClasses, kCandidates}) EXPECT_EQ(outputs[output].type(), DataType::Int32);

  plugin.with({{"class_agnostic", 1}}).expect(kScores, {0.9F, 0.25F, 0, 0});
  plugin.with({{"background_class", 0}}).expect(kScores, {0.6F, 0.25F, 0, 0});
  plugin.with({{"max_output_boxes", 2}}).expect(kCount, {2});
}

TEST(PluginNodes, EfficientNmsTakesLogits) {
  Plugin plugin = efficient().with({{"score_activation", 1}, {"score_threshold", 0.3F}});
  for (float& score : plugin.inputs[1].values<float>()) score = std::log(score / (1 - score));
  plugin.expect(kScores, {0.9F, 0.6F, 0, 0});
  plugin.with({{"score_threshold", 0}, {"background_class", 1}}).expect(kScores, {0.9F, 0.1F, 0, 0});
}

TEST(PluginNodes, EfficientNmsDecodesItsBoxes) {
  Plugin plugin = efficient().with({{"max_output_boxes", 1}, {"box_coding", 1}});
  plugin.expect(kBoxes, {-1.5, -0.5, 1.5, 0.5});
  plugin.inputs = {Tensor::from<float>({1, 1, 2, 4}, {0, 0, 0, 0, 1, -1, 0, std::numbers::ln2_v<float>}),
                   Tensor::from<float>({1, 1, 2}, {0.3F, 0.7F}), Tensor::from<float>({1, 1, 4}, {10, 20, 4, 6})};
  plugin.expect(kBoxes, {12, 8, 16, 20});
  plugin.with({{"box_coding", 0}}).expect(kBoxes, {11, 19, 4, 6.693147F});
}

TEST(PluginNodes, RotatedNmsKeepsCrossedBoxesAndMergesEqualOnes) {
  constexpr float kDegree = std::numbers::pi_v<float> / 180;
  Plugin plugin = efficient("EfficientRotatedNMS_TRT").with({{"box_coding", 1}, {"max_output_boxes", 3}});
  plugin.inputs = {Tensor::from<float>({1, 3, 5}, {50, 50, 40, 10, 120 * kDegree, 50, 50, 10, 40, 30 * kDegree, 50, 50,
                                                   40, 10, 30 * kDegree}),
                   Tensor::from<float>({1, 3, 1}, {0.9F, 0.8F, 0.7F})};
  plugin.expect(kBoxes, {30, 45, 70, 55, 120 * kDegree, 30, 45, 70, 55, 30 * kDegree, 0, 0, 0, 0, 0});
}

Plugin batched() {
  return {"BatchedNMSDynamic_TRT",
          {three_boxes().reshaped({1, 3, 1, 4}), two_classes().reshaped({1, 3, 2, 1})},
          {{"shareLocation", 1},
           {"backgroundLabelId", -1},
           {"numClasses", 2},
           {"topK", 8},
           {"keepTopK", 4},
           {"scoreThreshold", 0.25F},
           {"iouThreshold", 0.5F}}};
}

TEST(PluginNodes, BatchedNmsLimitsEachClassAndExcludesItsThresholds) {
  Plugin plugin = batched();
  plugin.expect(kCount, {3});
  plugin.expect(kBoxes, {0, 0, 1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0});
  plugin.expect(kScores, {0.9F, 0.8F, 0.6F, 0});
  plugin.expect(kClasses, {0, 0, 1, -1});
  plugin.with({{"topK", 1}}).expect(kScores, {0.9F, 0.6F, 0, 0});
  plugin.with({{"keepTopK", 1}, {"clipBoxes", 0}}).expect(kBoxes, {0, 0, 3, 1});
  // With whole pixels, the IoU is 6 / 10.
  plugin.with({{"isNormalized", 0}}).expect(kScores, {0.9F, 0.6F, 0, 0});
  plugin.with({{"isNormalized", 0}, {"caffeSemantics", 0}}).expect(kScores, {0.9F, 0.8F, 0.6F, 0});
  EXPECT_EQ(plugin.run()[kCount].shape(), (Shape{1, 1}));
  plugin.type = "BatchedNMS_TRT";
  EXPECT_EQ(plugin.run()[kCount].shape(), Shape{1});
}

TEST(PluginNodes, RefuseWhatDoesNotFit) {
  const auto refused = [](const Plugin& plugin, const std::string& cause) {
    test::expect_error<ModelError>([&] { plugin.run(); }, {"node 'nms'", plugin.type, cause});
  };
  refused(efficient("YoloLayer_TRT"), "unsupported operator");
  refused(efficient("EfficientRotatedNMS_TRT"), "the last axis must be 5");
  refused(efficient().with({{"max_output_boxes", 0}}), "not 0");
  refused(efficient().with({{"max_output_boxes", 1e30F}}), "no count");
  refused(batched().with({{"numClasses", 3}}), "numClasses is 3");
}

}  // namespace
}  // namespace lobula
