#include "support/detectors.h"

#include "support/backends.h"

namespace lobula::test {

Network colour_detector(std::int64_t batch) {
  using Ints = std::vector<std::int64_t>;
  constexpr int kColumns = 8;
  constexpr int kCells = 32;
  Tensor boxes(DataType::Float32, {batch, 4, kCells});
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    const std::size_t cell = i % kCells;
    const std::array box{cell % kColumns * 8 + 4, cell / kColumns * 8 + 4, 12UL, 12UL};
    boxes.values<float>()[i] = static_cast<float>(box.at(i / kCells % 4));
  }
  return {
      .source = "colours.onnx",
      .opset = 13,
      .inputs = {{"images", DataType::Float32, {batch, 3, 32, 64}}},
      .outputs = {{"output0", DataType::Float32, {batch, 7, kCells}}},
      .weights = {{"boxes", boxes}, {"shape", Tensor::from<std::int64_t>({3}, {batch, 3, kCells})}},
      .nodes = {{"AveragePool", "pool", {"images"}, {"means"}, {{"kernel_shape", Ints{8, 8}}, {"strides", Ints{8, 8}}}},
                {"HardSigmoid", "score", {"means"}, {"grid"}, {{"alpha", 2.0F}, {"beta", -1.0F}}},
                {"Reshape", "flatten", {"grid", "shape"}, {"scores"}},
                {"Concat", "join", {"boxes", "scores"}, {"output0"}, {{"axis", std::int64_t{1}}}}},
      .metadata = {{"task", "detect"}, {"names", "{0: 'red', 1: 'green', 2: 'blue'}"}}};
}

Network constant_network(const NamedTensors& outputs, std::map<std::string, std::string> metadata) {
  Network network{.source = "constant.onnx",
                  .opset = 13,
                  .inputs = {{"images", DataType::Float32, {1, 3, 32, 64}}},
                  .metadata = std::move(metadata)};
  for (const auto& [name, tensor] : outputs) {
    network.outputs.push_back({name, tensor.type(), tensor.shape()});
    network.weights[name + " weight"] = tensor;
    network.nodes.push_back({"Identity", name, {name + " weight"}, {name}});
  }
  return network;
}

void paint(Picture& picture, int left, int top, Size size, std::array<std::uint8_t, 3> colour) {
  for (int y = top; y < top + size.height; ++y)
    for (int x = left; x < left + size.width; ++x) std::ranges::copy(colour, picture.row(y) + 3 * x);
}

Picture one_object(int column, int class_id) {
  Picture picture(128, 64);
  std::array<std::uint8_t, 3> colour{};
  colour.at(class_id) = 255;
  paint(picture, 16 * column, 16, {16, 16}, colour);
  return picture;
}

Engine open_engine(Network network, const ModelOptions& options) {
  return {std::move(network), open_device(options), options};
}

Result run_one(const Engine& engine, const PictureView& picture, const RunOptions& options) {
  return engine.run({&picture, 1}, options).at(0);
}

void expect_close(const Result& found, const Result& expected, float box_tolerance, float score_tolerance) {
  EXPECT_EQ(found.width, expected.width);
  EXPECT_EQ(found.height, expected.height);
  EXPECT_EQ(found.truncated, expected.truncated);
  ASSERT_EQ(found.detections.size(), expected.detections.size());
  for (std::size_t i = 0; i < found.detections.size(); ++i) {
    const Detection& a = found.detections[i];
    const Detection& b = expected.detections[i];
    EXPECT_EQ(a.class_id, b.class_id);
    EXPECT_EQ(a.name, b.name);
    EXPECT_NEAR(a.score, b.score, score_tolerance);
    for (int side = 0; side < 4; ++side) EXPECT_NEAR(a.box.at(side), b.box.at(side), box_tolerance) << "side " << side;
  }
}

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }  // NOLINT(readability-identifier-naming)

std::vector<Target> fast_targets() {
  std::vector<Target> targets{{"Cpu", {.device = "cpu"}},
                              {"CudaFp32", {.device = "cuda", .precision = Precision::Fp32}},
                              {"CudaFp16", {.device = "cuda", .precision = Precision::Fp16}}};
  for (const int limit : older_architectures())
    targets.push_back(
        {"CudaSm" + std::to_string(limit),
         {.device = "cuda@sm_" + std::to_string(limit), .precision = limit == 61 ? Precision::Fp32 : Precision::Fp16}});
  return targets;
}

std::vector<Target> all_targets() {
  std::vector<Target> targets = fast_targets();
  targets.push_back({"Reference", {.device = "reference"}});
  return targets;
}

void OnTarget::SetUp() {
  if (!gpu_index(options().device)) return;
  if (const Machine machine = survey_machine(); machine.gpus.empty())
    GTEST_SKIP() << "no GPU: " << machine.driver_problem;
}

}  // namespace lobula::test
