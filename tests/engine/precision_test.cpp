// Calibration, scales from other tools, and the faults of low precision that users meet.
#include <cmath>

#include "base/files.h"
#include "engine/precision/agreement.h"
#include "import/engine_file/engine_file.h"
#include "import/tensor_ranges.h"
#include "lobula/lobula.h"
#include "support/detectors.h"
#include "support/files.h"
#include "vision/description/yaml.h"

namespace lobula::test {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kWidth = 8;

Tensor number(float value) { return Tensor::from<float>({}, {value}); }

/// A 1x1 convolution, named as its output is, that makes x * gain + offset of the first three channels.
NetworkNode scaling_layer(Network& network, const std::string& name, const std::string& input, std::int64_t filters,
                          std::int64_t channels, float gain, float offset) {
  Tensor weights(DataType::Float32, {filters, channels, 1, 1});
  for (int i = 0; i < 3; ++i) weights.values<float>()[i * (channels + 1)] = gain;
  network.weights[name + " weights"] = weights;
  network.weights[name + " bias"] = Tensor::from({filters}, std::vector(filters, offset));
  return {"Conv", name, {input, name + " weights", name + " bias"}, {name}};
}

/// colour_detector(), through four layers that change nothing in real numbers. "last" reads the colours times gain²,
/// plus the offset: a large offset leaves INT8 no steps for them, and a large gain overflows FP16.
Network layered_detector(float offset = 0, float gain = 1) {
  Network network = colour_detector();
  network.nodes[1].inputs = {"last"};
  network.nodes.insert(network.nodes.begin() + 1,
                       {scaling_layer(network, "stem", "means", kWidth, 3, 1, 0),
                        scaling_layer(network, "first", "stem", kWidth, kWidth, gain, 0),
                        scaling_layer(network, "second", "first", kWidth, kWidth, gain, offset),
                        scaling_layer(network, "last", "second", 3, kWidth, 1 / (gain * gain), -offset)});
  return network;
}

/// Puts a Q/DQ pair between a tensor and its readers.
void add_quantiser(Network& network, const std::string& tensor, float scale, const Tensor& zero_point) {
  for (NetworkNode& node : network.nodes) std::ranges::replace(node.inputs, tensor, tensor + " dq");
  network.weights[tensor + " zero"] = zero_point;
  const auto after = std::ranges::find(network.nodes, std::vector{tensor}, &NetworkNode::outputs) + 1;
  network.nodes.insert(
      after,
      {{"Constant", tensor + " scale", {}, {tensor + " scale"}, {{"value", number(scale)}}},
       {"QuantizeLinear", tensor + " q", {tensor, tensor + " scale", tensor + " zero"}, {tensor + " q"}},
       {"DequantizeLinear", tensor + " dq", {tensor + " q", tensor + " scale", tensor + " zero"}, {tensor + " dq"}}});
}

std::vector<std::string> int8_layers(const Engine& engine) {
  std::vector<std::string> names;
  for (const auto& layer : engine.network().layers->int8) names.push_back(layer.first);
  return names;
}

using Names = std::vector<std::string>;

class Calibrating : public testing::Test {
 protected:
  Calibrating() {
    for (int i = 0; i < 3; ++i) write_picture(pictures / (std::to_string(i) + ".png"), one_object(2 * i + 1, i));
  }

  ModelOptions options(const fs::path& source, std::optional<float> max_loss = {},
                       Precision precision = Precision::Int8) {
    ModelOptions result{.device = "cpu", .precision = precision, .threads = 1};
    result.calibration = {source, max_loss};
    result.notice = [this](std::string_view sentence) { told.append(sentence).push_back('\n'); };
    return result;
  }

  BuildReport build_from(const Network& network, const ModelOptions& model) {
    write_engine_file(folder / "source.lobula", network);
    return build(folder / "source.lobula", built, model);
  }

  static void expect_finds_the_object(const Engine& engine) {
    const Result exact = run_one(open_engine(colour_detector(), {.device = "cpu"}), one_object(4, 1));
    ASSERT_EQ(exact.detections.size(), 1);
    expect_close(run_one(engine, one_object(4, 1)), exact, 0, 0.04F);
  }

  bool was_told(const std::string& words) const { return told.find(words) != std::string::npos; }

  ScratchFolder folder;
  fs::path pictures = folder / "pictures";
  fs::path built = folder / "built.lobula";
  std::string told;
};

TEST_F(Calibrating, UsesTheScaleColourOrderAndPaddingOfInference) {
  Picture strip(64, 16);  // Half of the network's input is then padding.
  paint(strip, 0, 0, {64, 16}, {255, 51, 0});
  write_picture(folder / "strip/only.png", strip);
  const Engine engine = open_engine(layered_detector(), options(folder / "strip"));
  const Int8Layer& layer = engine.network().layers->int8.at("first");
  constexpr float kFill = 114.0F / 255;
  for (const auto& [channel, colour] : {std::pair{0, 1.0F}, {1, 0.2F}, {2, 0.0F}}) {
    EXPECT_NEAR(layer.input_means[channel], (colour + kFill) / 2, 1e-5);
    EXPECT_GE(layer.input[channel], std::max(colour, kFill));
  }
}

TEST_F(Calibrating, RefusesWithNoReadablePictureAndPassesOverOneBadOne) {
  const auto open = [&](const fs::path& source) { open_engine(layered_detector(), options(source)); };
  expect_error<InputError>([&] { open({}); }, {"int8 needs scales", "--calibrate"});
  expect_error<FileError>([&] { open(folder / "absent"); }, {"absent", "check the path"});
  write_file(folder / "bad/notes.txt", "text");
  expect_error<InputError>([&] { open(folder / "bad"); }, {"bad", "has no .jpg"});
  write_file(folder / "bad/broken.jpg", "text");
  expect_error<InputError>([&] { open(folder / "bad"); }, {"no readable file", "broken.jpg"});
  write_picture(folder / "bad/good.PNG", one_object(1, 0));
  open(folder / "bad");
  EXPECT_TRUE(was_told("passes over 1 of 2 files")) << told;
}

TEST_F(Calibrating, KeepsJustTheSensitiveLayerAndTheEngineFileHoldsTheScales) {
  const PrecisionReport report = build_from(layered_detector(1000), options(pictures, 0.05F)).precisions;
  EXPECT_EQ(report.kept, Names{"last"});
  EXPECT_LE(report.loss.value(), 0.05);
  EXPECT_EQ(report.samples, 3);
  EXPECT_EQ(report.objects, 3);
  EXPECT_EQ(report.objects_lost, 0);
  EXPECT_DOUBLE_EQ(report.int8_share.value(), 128.0 / (128 + 48));

  const Engine loaded = open_engine(load_network(built, {}), {.device = "cpu"});
  EXPECT_EQ(loaded.device().precision, Precision::Int8);
  EXPECT_EQ(int8_layers(loaded), (Names{"first", "second"}));
  expect_finds_the_object(loaded);
  const Engine fresh = open_engine(layered_detector(1000), options(pictures, 0.05F));
  Picture dim = one_object(2, 0);
  paint(dim, 32, 16, {16, 16}, {200, 0, 0});
  EXPECT_EQ(run_one(loaded, dim), run_one(fresh, dim));
  EXPECT_EQ(loaded.network().layers->int8.at("first").input_floor, 0) << "no pixel is negative";

  const Engine in_fp32 = open_engine(load_network(built, {}), {.device = "cpu", .precision = Precision::Fp32});
  EXPECT_NEAR(run_one(in_fp32, dim).detections.at(0).score, 2 * 200.0F / 255 - 1, 2e-4);
  EXPECT_NE(run_one(in_fp32, dim), run_one(loaded, dim));
}

TEST_F(Calibrating, SaysWhenMostDetectionsAreLost) {
  const PrecisionReport report = build_from(layered_detector(1000), options(pictures, 1.0F)).precisions;
  EXPECT_GT(report.loss.value(), 0.9);
  EXPECT_GT(2 * report.objects_lost, report.objects);
  EXPECT_TRUE(was_told("most detections are lost")) << told;
}

TEST_F(Calibrating, SaysThatTheLossIsUnknownWhereNothingIsFound) {
  write_picture(folder / "black/only.png", Picture(128, 64));
  EXPECT_FALSE(build_from(layered_detector(), options(folder / "black")).precisions.loss);
  EXPECT_TRUE(was_told("finds nothing")) << told;
}

TEST_F(Calibrating, NamesLayersThatWouldOverflowFp16) {
  const auto in_fp32 = [&](const Network& network, const fs::path& source) {
    return build_from(network, options(source, {}, Precision::Fp16)).precisions.fp32;
  };
  EXPECT_EQ(in_fp32(layered_detector(), pictures), Names{});
  EXPECT_EQ(in_fp32(layered_detector(0, 1e5F), {}), (Names{"first", "second", "last"}));
  EXPECT_EQ(in_fp32(layered_detector(0, 300), pictures), (Names{"last", "second"}));
  EXPECT_EQ(load_network(built, {}).layers->fp32, (std::set<std::string>{"last", "second"}));
}

TEST_F(Calibrating, CudaRunsLayersThatWouldOverflowAndInt8) {
  if (survey_machine().gpus.empty()) GTEST_SKIP() << "no GPU";
  const auto on_gpu = [&](const fs::path& source, Precision precision) {
    ModelOptions result = options(source, {}, precision);
    result.device = "cuda";
    return result;
  };
  expect_finds_the_object(open_engine(layered_detector(0, 300), on_gpu(pictures, Precision::Fp16)));
  expect_finds_the_object(open_engine(layered_detector(), on_gpu(pictures, Precision::Int8)));
  expect_finds_the_object(open_engine(layered_detector(0, 1e5F), on_gpu({}, Precision::Fp16)));
  EXPECT_TRUE(was_told("overflow FP16: first, second, last")) << told;
}

TEST_F(Calibrating, ABareNetworkTakesTensorsOrForTimingNoise) {
  Network bare = layered_detector(1000);
  bare.metadata.clear();
  bare.outputs = {{"last", DataType::Float32, {1, 3, 4, 8}}};
  expect_error<InputError>([&] { open_engine(bare, options(pictures)); }, {".npy", "cannot run on pictures"});
  write_npy(folder / "tensors/one.npy", Tensor::from({1, 3, 32, 64}, std::vector(3 * 32 * 64, 0.5F)));
  Tensor ramp(DataType::Float32, {1, 3, 32, 64});
  for (std::size_t i = 0; i < ramp.size(); ++i) ramp.values<float>()[i] = static_cast<float>(i % 64) / 64;
  write_npy(folder / "tensors/two.npy", ramp);
  EXPECT_EQ(open_engine(bare, options(folder / "tensors")).precisions().kept, Names{"last"});

  ModelOptions timing = options({});
  timing.calibration.timing_only = true;
  const Engine engine = open_engine(bare, timing);
  EXPECT_EQ(int8_layers(engine), (Names{"first", "last", "second"}));
  EXPECT_EQ(engine.benchmark({.batch = 3, .seconds = 0.01}).batch, 3);
  EXPECT_TRUE(was_told("timing only")) << told;

  build_from(bare, timing);
  told.clear();
  open_engine(load_network(built, {}), options({}, {}, Precision::Auto));
  EXPECT_TRUE(was_told("timing only")) << told;
}

TEST_F(Calibrating, ReadsACalibrationCacheAsPeopleSaveIt) {
  const fs::path cache = folder / "calibration.cache";
  write_file(cache,
             "\xef\xbb\xbfTRT-8601-EntropyCalibration2\r\nstem: 3C010A14\r\n\r\nfirst: 0\r\nsecond: 3c800000 \r\n"
             "(Unnamed Layer* 3) onnx::Add_7:0: 3f800000");
  EXPECT_EQ(read_calibration_cache(cache).at("(Unnamed Layer* 3) onnx::Add_7:0"), 127);
  const Engine engine = open_engine(layered_detector(), options(cache));
  EXPECT_EQ(int8_layers(engine), (Names{"first", "last"}));
  EXPECT_NEAR(engine.network().layers->int8.at("first").input.at(0), 1.0002, 1e-4);
  EXPECT_EQ(engine.network().layers->int8.at("last").input, Ranges{127.0F / 64});
  expect_finds_the_object(engine);

  const auto refuses = [&](const std::string& text, std::initializer_list<std::string> words) {
    write_file(cache, text);
    expect_error<InputError>([&] { open_engine(layered_detector(), options(cache)); }, words);
  };
  refuses("", {"not a TensorRT calibration cache"});
  refuses("TRT-7000-MinMaxCalibration\nstem: 0.5\n", {"line 2", "hexadecimal"});
  refuses("TRT-7000-MinMaxCalibration\nother: 3c010a14\n", {"none of its 1 tensors", "colours.onnx"});
}

TEST(TensorRanges, ReachAResidualThroughTheLayersActivation) {
  const Network network{.nodes = {{"Conv", "shortcut", {"x", "w"}, {"skip"}},
                                  {"Conv", "main", {"x", "w"}, {"sums"}},
                                  {"Relu", "relu", {"sums"}, {"positive"}},
                                  {"Add", "add", {"skip", "positive"}, {"y"}}}};
  EXPECT_EQ(layers_reading({{"x", 2}, {"skip", 3}}, network).at("main").residual, Ranges{3});
}

TEST_F(Calibrating, QdqPairsBecomeInt8LayersAndKeepTheReluThatTheyStandFor) {
  Network network = layered_detector();
  network.weights["first bias"] = Tensor::from({kWidth}, std::vector(kWidth, -0.25F));
  network.weights["second bias"] = Tensor::from({kWidth}, std::vector(kWidth, 0.25F));
  add_quantiser(network, "stem", 1.0F / 127, Tensor(DataType::Int8, {}));
  add_quantiser(network, "first", 1.0F / 255, Tensor(DataType::UInt8, {}));
  const Engine engine = open_engine(network, options({}));
  EXPECT_EQ(int8_layers(engine), (Names{"first", "second"}));
  EXPECT_FLOAT_EQ(engine.network().layers->int8.at("first").input.at(0), 1);
  EXPECT_FLOAT_EQ(engine.network().layers->int8.at("second").input.at(0), 1);
  expect_finds_the_object(engine);

  network.outputs = {{"last", DataType::Float32, {1, 3, 4, 8}}};
  network.metadata.clear();
  const NamedTensors black{{"images", Tensor(DataType::Float32, {1, 3, 32, 64})}};
  EXPECT_FLOAT_EQ(open_engine(network, options({})).run_network(black).at("last").values<float>()[0], 0.25F);
}

TEST_F(Calibrating, ScoresSurviveAQuantiserOnTheTensorThatTheyShareWithBoxes) {
  Network network = layered_detector();
  network.nodes.back().outputs = {"joined"};
  network.nodes.push_back({"Identity", "out", {"joined"}, {"output0"}});
  add_quantiser(network, "stem", 1.0F / 127, Tensor(DataType::Int8, {}));
  add_quantiser(network, "joined", 4, Tensor(DataType::Int8, {}));
  EXPECT_TRUE(run_one(open_engine(network, {.device = "cpu"}), one_object(4, 1)).detections.empty());
  expect_finds_the_object(open_engine(network, options({})));
}

TEST(Agreement, SharesTheLowerScoreTimesTheOverlap) {
  const HeadInfo head{.conf = 0.2F};
  const Result exact{.detections = {{0, "", 0.8F, {0, 0, 10, 10}}, {1, "", 0.3F, {20, 20, 30, 30}}}};
  Agreement same;
  same.add(exact, exact, head);
  EXPECT_EQ(same.loss(), 0);

  Agreement moved;
  moved.add(exact, {.detections = {{0, "", 0.6F, {0, 0, 10, 8}}, {2, "", 0.2F, {20, 20, 30, 30}}}}, head);
  EXPECT_NEAR(moved.loss(), 1 - 0.6 * 0.8 / (0.8 + 0.2 + 0.1), 1e-6);
  EXPECT_EQ(moved.objects(), 2);
  EXPECT_EQ(moved.objects_lost(), 1);

  Agreement pose;
  pose.add({.detections = {{0, "", 1, {0, 0, 10, 10}, {{5, 5, 1}, {2, 2, 0}}}}},
           {.detections = {{0, "", 1, {0, 0, 10, 10}, {{6, 5, 1}, {9, 9, 0}}}}}, head);
  EXPECT_NEAR(pose.loss(), 1 - std::exp(-0.5), 1e-6);

  Agreement classes;
  classes.add({.classes = {{3, "", 0.75F}, {4, "", 0.25F}}}, {.classes = {{3, "", 0.5F}, {5, "", 0.5F}}}, head);
  EXPECT_NEAR(classes.loss(), 1 - 0.5 / 1.5, 1e-6);
}

class LowPrecision : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(, LowPrecision, testing::ValuesIn(fast_targets()), testing::PrintToStringParamName());

TEST_P(LowPrecision, LayerNormOfValuesWhoseSquaresPassTheLargestHalf) {
  using Ints = std::vector<std::int64_t>;
  constexpr std::int64_t kCount = 64;
  Tensor identity(DataType::Float32, {kCount, kCount});
  Tensor x(DataType::Float32, {1, kCount});
  for (int i = 0; i < kCount; ++i) {
    identity.values<float>()[i * (kCount + 1)] = 1;
    x.values<float>()[i] = i % 2 == 0 ? 301 : -299;
  }
  // As one operator and as exporters spell it out, each between layers that have halves.
  const Network network{.source = "norm.onnx",
                        .opset = 17,
                        .inputs = {{"x", DataType::Float32, x.shape()}},
                        .outputs = {{"whole", DataType::Float32, x.shape()}, {"spelt", DataType::Float32, x.shape()}},
                        .weights = {{"identity", identity},
                                    {"ones", Tensor::from({kCount}, std::vector(kCount, 1.0F))},
                                    {"epsilon", number(1e-12F)}},
                        .nodes = {{"MatMul", "before", {"x", "identity"}, {"y"}},
                                  {"LayerNormalization", "norm", {"y", "ones"}, {"normal"}, {{"epsilon", 1e-12F}}},
                                  {"MatMul", "after", {"normal", "identity"}, {"whole"}},
                                  {"ReduceMean", "mean", {"y"}, {"mean"}, {{"axes", Ints{-1}}}},
                                  {"Sub", "centre", {"y", "mean"}, {"centred"}},
                                  {"Mul", "square", {"centred", "centred"}, {"squares"}},
                                  {"ReduceMean", "variance", {"squares"}, {"variance"}, {{"axes", Ints{-1}}}},
                                  {"Add", "guard", {"variance", "epsilon"}, {"guarded"}},
                                  {"Sqrt", "root", {"guarded"}, {"deviation"}},
                                  {"Div", "divide", {"centred", "deviation"}, {"divided"}},
                                  {"MatMul", "after too", {"divided", "identity"}, {"spelt"}}}};
  for (const auto& [name, y] : open_engine(network, options()).run_network({{"x", x}}))
    for (int i = 0; i < kCount; ++i) EXPECT_NEAR(y.values<float>()[i], i % 2 == 0 ? 1 : -1, 1e-3) << name;
}

TEST_P(LowPrecision, NmsKeepsOneOfTwoLargeBoxesOfTheLastClassInTheLastPicture) {
  constexpr std::int64_t kCandidates = 100;
  constexpr std::int64_t kRows = 84;
  Tensor output(DataType::Float32, {8, kRows, kCandidates});
  const auto last = output.values<float>().subspan(7 * kRows * kCandidates);
  for (const auto& [row, first, second] : {std::tuple{0, 320.0F, 321.0F},
                                           {1, 320.0F, 320.0F},
                                           {2, 300.0F, 300.0F},
                                           {3, 300.0F, 301.0F},
                                           {83, 0.9F, 0.8F}}) {
    last[row * kCandidates] = first;
    last[row * kCandidates + 1] = second;
  }
  // The blank picture is added so that the boxes are computed on the device.
  const Network network{.source = "boxes.onnx",
                        .opset = 13,
                        .inputs = {{"images", DataType::Float32, {8, 3, 640, 640}}},
                        .outputs = {{"output0", DataType::Float32, output.shape()}},
                        .weights = {{"boxes", output}},
                        .nodes = {{"ReduceMin", "blank", {"images"}, {"zero"}, {{"keepdims", std::int64_t{0}}}},
                                  {"Add", "add", {"boxes", "zero"}, {"output0"}}}};
  ModelOptions with_head = options();
  with_head.head = "yolov8";
  const Picture blank(640, 640);
  const std::vector<Result> results = open_engine(network, with_head).run(std::vector(8, blank.view()), {});
  EXPECT_TRUE(results[6].detections.empty());
  ASSERT_EQ(results[7].detections.size(), 1);
  EXPECT_EQ(results[7].detections[0].class_id, 79);
  EXPECT_EQ(results[7].detections[0].box, (std::array<float, 4>{170, 170, 470, 470}));
}

}  // namespace
}  // namespace lobula::test
