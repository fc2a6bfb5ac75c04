// What users check a model with: eval, verify and the profile.
#include <nlohmann/json.hpp>

#include "backend/cuda/runtime/peaks.h"
#include "base/files.h"
#include "engine/eval/pixel_set.h"
#include "engine/verify/compare.h"
#include "engine/verify/verify.h"
#include "lobula/lobula.h"
#include "support/detectors.h"
#include "support/files.h"
#include "support/onnx_writer.h"

namespace lobula::test {
namespace {

using Json = nlohmann::json;
using eval::PixelSet;

const ModelOptions kCpu{.device = "cpu", .threads = 1};

/// colour_detector() finds one object in each of two pictures: red at [28, 12, 52, 36], blue at [60, 12, 84, 36].
class Eval : public testing::Test {
 protected:
  void SetUp() override {
    write_file(folder / "colours.onnx", to_onnx(colour_detector()));
    write_picture(folder / "images/1.png", one_object(2, 0));
    write_picture(folder / "images/2.png", one_object(4, 2));
  }

  Evaluation run(EvalOptions options) const {
    options.images = folder / "images";
    return evaluate(Model(folder / "colours.onnx", kCpu), options);
  }
  std::filesystem::path labels() const {
    write_file(folder / "labels.json", coco.dump());
    return folder / "labels.json";
  }
  Evaluation with_yolo_text(const std::string& first) const {
    write_file(folder / "text/1.txt", first);
    return run({.yolo = folder / "text"});
  }
  Evaluation score(const std::string& results) const {
    write_file(folder / "results.json", results);
    return evaluate_results(folder / "results.json", {.coco = labels()});
  }

  ScratchFolder folder;
  // The blue label is 24x18, for an IoU of 0.75: right at six of the ten thresholds.
  Json coco = Json::parse(R"({
    "images": [{"id": 2, "file_name": "C:\\photos\\2.png"}, {"id": 1, "file_name": "1.png", "width": 128, "height": 64}],
    "categories": [{"id": 7, "name": "Red"}, {"id": 3, "name": "blue"}],
    "annotations": [{"image_id": 1, "category_id": 7, "bbox": [28, 12, 24, 24]},
                    {"image_id": 2, "category_id": 3, "bbox": [60, 12, 24, 18]}]})");
};

TEST_F(Eval, PairsClassesByNameAndSavesWhatItScored) {
  const Evaluation found = run({.coco = labels(), .save = folder / "saved.json"});
  ASSERT_EQ(found.accuracies.size(), 1);
  const Accuracy& boxes = found.accuracies[0];
  EXPECT_NEAR(boxes.map50_95, 0.8, 1e-9);
  EXPECT_NEAR(boxes.map50, 1, 1e-9);
  EXPECT_EQ(boxes.classes.at(0).name, "blue");
  EXPECT_NEAR(boxes.classes.at(0).map50_95, 0.6, 1e-9);
  EXPECT_EQ(boxes.figures.at(5).name, "APl");
  EXPECT_FALSE(boxes.figures.at(5).value);
  EXPECT_EQ(evaluate_results(folder / "saved.json", {.coco = labels()}).accuracies[0].map50_95, boxes.map50_95);
}

TEST_F(Eval, AFalseResultCostsPrecisionUnlessItIsInACrowd) {
  const std::string results = R"([{"image_id": 1, "category_id": 7, "bbox": [28, 12, 24, 24], "score": 0.5},
                                  {"image_id": 1, "category_id": 7, "bbox": [100, 0, 9, 9], "score": 0.9}])";
  EXPECT_NEAR(score(results).accuracies[0].classes.at(1).map50_95, 0.5, 1e-9);
  coco["annotations"].push_back({{"image_id", 1}, {"category_id", 7}, {"bbox", {90, 0, 38, 64}}, {"iscrowd", 1}});
  EXPECT_NEAR(score(results).accuracies[0].classes.at(1).map50_95, 1, 1e-9);
  EXPECT_EQ(score("[]").accuracies.at(0).map50_95, 0);
}

TEST_F(Eval, ScoresMasksAndKeypoints) {
  coco["annotations"] = Json::parse(R"([{"image_id": 1, "category_id": 7, "bbox": [0, 0, 10, 10], "area": 100,
    "segmentation": [[0, 0, 10, 0, 10, 10, 0, 10]], "keypoints": [5, 5, 2, 0, 0, 0]}])");
  // The masks' IoU is 0.7. With a sigma of 1/2, a distance of 6 gives a similarity of exp(-36 / 200), or 0.835.
  const Evaluation found = score(R"([{"image_id": 1, "category_id": 7, "score": 1,
    "segmentation": [[0, 0, 7, 0, 7, 10, 0, 10]], "keypoints": [11, 5, 1, 99, 60, 1]}])");
  ASSERT_EQ(found.accuracies.size(), 2);
  EXPECT_EQ(found.accuracies[0].measure, "segm");
  EXPECT_NEAR(found.accuracies[0].map50_95, 0.5, 1e-9);
  EXPECT_NEAR(found.accuracies[1].map50_95, 0.7, 1e-9);
  EXPECT_EQ(found.accuracies[1].figures.size(), 10);
}

TEST_F(Eval, ReadsYoloTextAsPeopleSaveIt) {
  for (const char* text :
       {"0 0.3125 0.375 0.1875 0.375", "\xef\xbb\xbf# red\r\n\r\n0.0\t.3125  0.375 1.875e-1 0.375 \r\n",
        "0 0.21875 0.1875 0.40625 0.1875 0.40625 0.5625 0.21875 0.5625\n"}) {
    const Evaluation found = with_yolo_text(text);
    EXPECT_EQ(found.pictures, 2);
    EXPECT_EQ(found.objects, 1);
    EXPECT_NEAR(found.accuracies.at(0).map50_95, 1, 1e-9) << text;
  }
  expect_error<InputError>([&] { with_yolo_text("\n0 40 24 24 24"); }, {"1.txt, line 2", "fraction"});
  expect_error<InputError>([&] { with_yolo_text("3 0.5 0.5 0.1 0.1"); }, {"class 3", "0 to 2"});
  expect_error<InputError>([&] { with_yolo_text("red 0.5 0.5 0.1 0.1"); }, {"'red' is not a number"});
  expect_error<InputError>([&] { with_yolo_text("0 0.5 0.5 0.1 0.1 0.9"); }, {"6 numbers"});
  expect_error<InputError>([&] { with_yolo_text(""); }, {"no object"});
  expect_error<FileError>([&] { run({.yolo = folder / "images"}); }, {"none of the pictures", "1.txt"});
}

TEST_F(Eval, RefusesLabelsThatDoNotFit) {
  const Json good = coco;
  const auto expect_refused = [&](const char* place, const Json& value, std::initializer_list<std::string> words) {
    coco = good;
    coco[Json::json_pointer(place)] = value;
    expect_error([&] { run({.coco = labels()}); }, words);
  };
  expect_refused("/images/0/file_name", "9.png", {"lacks 1 of the 2", "9.png"});
  expect_refused("/images/1/width", 64, {"1.png", "128x64", "64x64"});
  expect_refused("/images/1/id", 2, {"image 2 of 2", "earlier"});
  expect_refused("/annotations", nullptr, {"no \"annotations\""});
  expect_refused("/annotations/1", 5, {"annotation 2 of 2", "image_id"});
  expect_refused("/annotations/1/category_id", 4, {"category_id"});
  expect_refused("/annotations/0/bbox", {1, 2, 3}, {"3 numbers"});
  expect_refused("/annotations/0/segmentation", Json::parse("[[0, 0, 1e30, 0, 5, 5]]"), {"far outside"});
  expect_refused("/annotations/0/segmentation", {{"size", {64, 128}}, {"counts", {5, 9000}}}, {"runs"});
  expect_refused("/categories", Json::parse(R"([{"id": 7, "name": "a"}, {"id": 3, "name": "b"}])"), {"--labels"});
  expect_error<InputError>([&] { run({.coco = folder / "images/1.png"}); }, {"not JSON"});
  expect_error<InputError>([&] { run({.coco = labels(), .save = labels()}); }, {"would be lost"});
}

TEST(PixelSets, ReadWhatMasksWrite) {
  const Mask mask{40, 1, 3, 2, {1, 0, 1, 1, 1, 0}};
  const PixelSet set = PixelSet::from_text(mask.coco_rle(50, 70), {50, 70});
  const PixelSet runs = PixelSet::from_runs(std::vector<std::int64_t>{2801, 2, 69, 1, 68, 1, 558}, {50, 70});
  EXPECT_EQ(set.area(), 4);
  EXPECT_EQ(set.shared_with(runs), 4);
  expect_error<InputError>([] { PixelSet::from_text("oooooooooooooooo0", {5, 5}); }, {"encoding"});
}

TEST(EvalZoo, TheEvaluatorAloneGivesPycocotoolsFigures) {
  LOBULA_NEEDS_ZOO();
  const Json expected = Json::parse(read_file(zoo() / "coco/expected/map.json", 1 << 20))["evaluator_check"]["stats"];
  const Evaluation found =
      evaluate_results(zoo() / "coco/expected/yolo11n_detections.json", {.coco = zoo() / "coco/instances.json"});
  ASSERT_EQ(found.accuracies.at(0).figures.size(), expected.size());
  for (const auto& [name, value] : found.accuracies[0].figures)
    EXPECT_NEAR(value.value_or(-1), expected.at(name).get<double>(), 1e-6) << name;
}

class EvalOnTarget : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(, EvalOnTarget,
                         testing::Values(Target{"Cpu", {.device = "cpu"}}, Target{"Cuda", {.device = "cuda"}}),
                         testing::PrintToStringParamName());

/// Checks each of the model's rows in the zoo's table that has this kind of labelling.
void expect_zoo_map(const std::string& model, ModelOptions options, bool multi_label = false) {
  options.max_batch = 1;
  const std::string source = zoo() / (model.starts_with("darknet") ? model + ".cfg" : model);
  const char* labels = model.ends_with("pose.onnx") ? "coco/person_keypoints.json" : "coco/instances.json";
  const EvalOptions labelled{.images = zoo() / "coco/images", .coco = zoo() / labels};
  const Evaluation found =
      multi_label ? evaluate_multi_label(source, options, labelled) : evaluate(Model(source, options), labelled);
  const Json table = Json::parse(read_file(zoo() / "coco/expected/map.json", 1 << 20));
  int checked = 0;
  for (const Json& row : table["results"]) {
    if (row["model"] != model || row["multi_label"] != multi_label) continue;
    const auto accuracy = std::ranges::find(found.accuracies, row["iou_type"].get<std::string>(), &Accuracy::measure);
    ASSERT_NE(accuracy, found.accuracies.end()) << row;
    EXPECT_NEAR(accuracy->map50_95, row["mAP50_95"].get<double>(), 0.005) << row;
    EXPECT_NEAR(accuracy->map50, row["mAP50"].get<double>(), 0.005) << row;
    ++checked;
  }
  EXPECT_GT(checked, 0) << model;
}

constexpr std::array kZooDetectors{"onnx/yolo11n.onnx", "onnx/yolov5n-fp16.onnx", "darknet/yolo-fastest-1.1"};

TEST_P(EvalOnTarget, BoxesHaveTheZoosMap) {
  LOBULA_NEEDS_ZOO();
  for (const char* model : kZooDetectors) expect_zoo_map(model, options());
}

TEST_P(EvalOnTarget, WithEveryClassOfABoxHasTheZoosMap) {
  LOBULA_NEEDS_ZOO();
  for (const char* model : kZooDetectors) expect_zoo_map(model, options(), true);
}

TEST_P(EvalOnTarget, KeypointsAndMasksHaveTheZoosMap) {
  LOBULA_NEEDS_ZOO();
  for (const char* model : {"onnx/yolov8n-pose.onnx", "onnx/yolov8n-seg.onnx"}) expect_zoo_map(model, options());
}

/// Three convolutions of 3x3x16x16 on 8x8 pixels, each with a SiLU. The second's weights are multiplied by `fault`.
Network three_layers(float fault = 1) {
  Network network{.source = "three.onnx",
                  .opset = 13,
                  .inputs = {{"x0", DataType::Float32, {1, 16, 8, 8}}},
                  .outputs = {{"x3", DataType::Float32, {1, 16, 8, 8}}}};
  for (int i = 1; i <= 3; ++i) {
    const std::string n = std::to_string(i);
    Tensor& weights = network.weights["w" + n] = Tensor(DataType::Float32, {16, 16, 3, 3});
    for (std::size_t j = 0; j < weights.size(); ++j)
      weights.values<float>()[j] = std::sin(static_cast<float>(j * j % 97)) * (i == 2 ? fault : 1) / 8;
    const std::vector<std::int64_t> pads{1, 1, 1, 1};
    network.nodes.push_back({"Conv", "conv" + n, {"x" + std::to_string(i - 1), "w" + n}, {"c" + n}, {{"pads", pads}}});
    network.nodes.push_back({"Sigmoid", "gate" + n, {"c" + n}, {"g" + n}});
    network.nodes.push_back({"Mul", "silu" + n, {"c" + n, "g" + n}, {"x" + n}});
  }
  return network;
}

class Proof : public OnTarget {
 protected:
  static Verification check(Network on_device, Network on_reference, const VerifyOptions& how = {}) {
    return verify(open_engine(std::move(on_device), options()),
                  open_engine(std::move(on_reference), {.device = "reference"}), how);
  }
};
INSTANTIATE_TEST_SUITE_P(, Proof,
                         testing::Values(Target{"Cpu", kCpu},
                                         Target{"CudaFp16", {.device = "cuda", .precision = Precision::Fp16}}),
                         testing::PrintToStringParamName());

TEST_P(Proof, VerifyNamesTheFirstLayerThatDrifts) {
  const Verification sound = check(three_layers(), three_layers());
  EXPECT_TRUE(sound.passed);
  EXPECT_EQ(sound.layers.size(), 3);
  EXPECT_GT(sound.outputs.at(0).largest_value, 0.1);

  for (const float fault : {1.2F, std::numeric_limits<float>::quiet_NaN()}) {
    const Verification faulty = check(three_layers(fault), three_layers());
    EXPECT_FALSE(faulty.passed);
    ASSERT_EQ(faulty.first_drift, 1);
    EXPECT_EQ(faulty.layers[1].name, "conv2");
    EXPECT_EQ(faulty.layers[1].last, "silu2");
  }
  EXPECT_TRUE(check(three_layers(1.2F), three_layers(), {.tolerance = 1}).passed);
}

TEST_P(Proof, VerifyComparesResultsAndLooksIntoThePictureThatDiffers) {
  const Picture blank(128, 64);
  const Picture red = one_object(2, 0);
  const Verification sound = check(colour_detector(), colour_detector(), {.pictures = {blank, red}});
  EXPECT_TRUE(sound.passed);
  EXPECT_EQ(sound.pictures.at(1).matched, 1);

  Network dim = colour_detector();
  dim.nodes[1].attributes["alpha"] = 1.8F;
  const Verification faulty = check(dim, colour_detector(), {.pictures = {blank, red}});
  EXPECT_TRUE(faulty.pictures.at(0).agrees);
  EXPECT_NEAR(faulty.pictures.at(1).score, 0.2, 0.01);
  EXPECT_EQ(faulty.layers_picture, 1);
  EXPECT_EQ(faulty.layers.at(faulty.first_drift.value_or(99)).last, "score");
  EXPECT_FALSE(faulty.passed);
}

TEST_P(Proof, VerifyLeavesOutWhatFollowsAnotherChoice) {
  const auto picker = [](float sign) {
    return Network{.source = "picker.onnx",
                   .opset = 13,
                   .inputs = {{"x", DataType::Float32, {1, 2}}},
                   .outputs = {{"y", DataType::Float32, {1, 1}}},
                   .weights = {{"nudge", Tensor::from<float>({2}, {0, sign / 256})},
                               {"k", Tensor::from<std::int64_t>({1}, {1})},
                               {"table", Tensor::from<float>({2}, {10, 20})}},
                   .nodes = {{"Add", "add", {"x", "nudge"}, {"scores"}},
                             {"TopK", "best", {"scores", "k"}, {"values", "places"}},
                             {"Gather", "look up", {"table", "places"}, {"y"}}}};
  };
  const VerifyOptions tie{.tensors = {{"x", Tensor::from<float>({1, 2}, {1, 1})}}, .tolerance = 0.01};
  EXPECT_EQ(check(picker(1), picker(1), tie).layers.back().name, "look up");
  const Verification other = check(picker(-1), picker(1), tie);
  EXPECT_EQ(other.other_choice, "best");
  EXPECT_FALSE(other.first_drift);
  EXPECT_TRUE(other.outputs.at(0).drifts);
}

TEST(Verify, ExcusesOnlyWhatIsAtAThreshold) {
  const Detection dog{0, "dog", 0.9F, {0, 0, 100, 100}};
  const auto compare = [&](std::vector<Detection> found) {
    return compare_results({200, 200, std::move(found)}, {200, 200, {dog}}, {0.25F, 0.7F}, {0, 1, 0.01, 0.95});
  };
  EXPECT_TRUE(compare({dog, {1, "faint", 0.255F, {150, 150, 160, 160}}}).agrees);
  EXPECT_TRUE(compare({dog, {0, "barely kept", 0.8F, {0, 0, 100, 69.5F}}}).agrees);
  EXPECT_EQ(compare({dog, {0, "not suppressed", 0.8F, {0, 0, 100, 90}}}).extra, 1);
  EXPECT_EQ(compare({{1, "cat", 0.9F, dog.box}}).missing, 1);
  EXPECT_FALSE(compare({{0, "shifted", 0.9F, {0, 0, 100, 101.5F}}}).agrees);
}

TEST_P(Proof, AProfileCountsWorkAndTracesEachStep) {
  const Benchmark result =
      open_engine(three_layers(), options()).benchmark({.batch = 2, .seconds = 0.01, .profile = true});
  double operations = 0;
  for (const Benchmark::Step& step : result.steps) {
    operations += step.operations;
    EXPECT_GE(step.bytes, 2 * 2 * 16 * 8 * 8 * 2);
    const double least = std::max(step.operations / result.peaks.operations, step.bytes / result.peaks.bytes);
    EXPECT_NEAR(step.roofline * step.ms / 1000 / least, 1, 1e-6) << step.kernel;
  }
  EXPECT_EQ(operations, 3 * 2 * (2 * 16 * 8 * 8) * (16 * 3 * 3));

  const Json events = Json::parse(chrome_trace(result))["traceEvents"];
  ASSERT_EQ(events.size(), result.steps.size());
  for (std::size_t i = 1; i < events.size(); ++i) {
    EXPECT_EQ(events[i]["name"], result.steps[i].name);
    EXPECT_NEAR(events[i]["ts"].get<double>(), events[i - 1]["ts"].get<double>() + 1000 * result.steps[i - 1].ms, 1e-6);
  }
}

TEST_P(Proof, ABenchmarkTakesTensorsAndTimesTheirCopies) {
  const Benchmark result = open_engine(three_layers(), options())
                               .benchmark({.seconds = 1e-6,
                                           .tensors = {{"x0", Tensor(DataType::Float16, {3, 16, 8, 8})}},
                                           .copies = true,
                                           .fewest_runs = 7});
  EXPECT_EQ(result.batch, 3);
  ASSERT_EQ(result.timings.size(), 7);
  EXPECT_FALSE(result.enqueue_ms.empty());
  for (const Benchmark::Run& run : result.timings) EXPECT_GT(std::min({run.upload_ms, run.ms, run.download_ms}), 0);
}

TEST_P(Proof, ABenchmarkRefusesMoreRunsThanItsLimit) {
  expect_error<InputError>([&] { open_engine(three_layers(), options()).benchmark({.fewest_runs = 10'000'001}); },
                           {"from 1 to 10000000, not 10000001"});
}

TEST(GpuPeaks, AreThoseOfTheDataSheets) {
  const Peaks a100 = cuda::peaks_of({80, false, true, 108, 1'410'000, 1'215'000, 5120});
  EXPECT_NEAR(a100.fp32_operations / 1e12, 19.5, 0.1);
  EXPECT_NEAR(a100.fp16_operations / 1e12, 312, 1);
  EXPECT_NEAR(a100.bytes / 1e9, 1555, 1);
  const Peaks t4 = cuda::peaks_of({75, false, true, 40, 1'590'000, 5'001'000, 256});
  EXPECT_NEAR(t4.int8_operations / 1e12, 130, 1);
  EXPECT_NEAR(t4.bytes / 1e9, 320, 1);
}

}  // namespace
}  // namespace lobula::test
