#include <cmath>
#include <future>

#include "base/limits.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

const ModelOptions kReference{.device = "reference"};

/// What colour_detector() must find in one_object(column, class_id), for a column away from the edges.
Result one_result(int column, int class_id) {
  const auto left = static_cast<float>(16 * column - 4);
  const std::array names{"red", "green", "blue"};
  return {128, 64, {{class_id, names.at(class_id), 1, {left, 12, left + 24, 36}}}};
}

void expect_same(const Result& found, const Result& expected) { expect_close(found, expected, 0.01F, 0.002F); }

class Engines : public OnTarget {};
INSTANTIATE_TEST_SUITE_P(On, Engines, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(Engines, GiveBoxesInThePicturesOwnPixels) {
  const Engine engine = open_engine(colour_detector(), options());
  expect_same(run_one(engine, one_object(3, 1)), one_result(3, 1));

  // A 96x96 picture shrinks by 3 and starts at column 16. The boxes at its edges are clipped.
  Picture square(96, 96);
  paint(square, 0, 0, {24, 24}, {0, 0, 255});
  paint(square, 72, 72, {24, 24}, {204, 0, 0});
  expect_same(run_one(engine, square), {96, 96, {{2, "blue", 1, {0, 0, 30, 30}}, {0, "red", 0.6F, {66, 66, 96, 96}}}});
}

TEST_P(Engines, ReadAnyPixelFormatAndPitch) {
  const Engine engine = open_engine(colour_detector(), options());
  expect_same(run_one(engine, Picture(one_object(2, 0), PixelFormat::Bgr)), one_result(2, 0));

  Picture wide(200, 64);
  paint(wide, 128, 0, {72, 64}, {0, 255, 0});
  paint(wide, 32, 16, {16, 16}, {255, 255, 255});
  expect_same(run_one(engine, {wide.row(0), 128, 64, wide.pitch()}), one_result(2, 0));
  const Picture grey(wide, PixelFormat::Grey);
  expect_same(run_one(engine, {grey.row(0), 128, 64, grey.pitch(), PixelFormat::Grey}), one_result(2, 0));
}

TEST_P(Engines, ApplyEachCallsThresholds) {
  const Engine engine = open_engine(colour_detector(), options());
  Picture picture = one_object(2, 0);
  paint(picture, 48, 16, {16, 16}, {204, 0, 0});
  EXPECT_EQ(run_one(engine, picture).detections.size(), 2);
  expect_same(run_one(engine, picture, {.conf = 0.7F}), one_result(2, 0));
  expect_same(run_one(engine, picture, {.iou = 0.15F}), one_result(2, 0));
  EXPECT_EQ(engine.plans().compiled(), 1);
}

TEST_P(Engines, RunEachPictureOnceAtAnyBatch) {
  std::vector<Picture> pictures;
  for (int i = 0; i < 11; ++i) pictures.push_back(i == 4 ? Picture(30, 50) : one_object(1 + i % 6, i % 3));
  const std::vector<PictureView> views(pictures.begin(), pictures.end());
  for (const auto& [exported, max_batch] : {std::pair{1, 32}, {1, 5}, {4, 32}, {4, 1}}) {
    SCOPED_TRACE(testing::Message() << "exported at " << exported << ", at most " << max_batch);
    ModelOptions limited = options();
    limited.max_batch = max_batch;
    const std::vector<Result> results = open_engine(colour_detector(exported), limited).run(views, {});
    ASSERT_EQ(results.size(), 11);
    for (int i = 0; i < 11; ++i) expect_same(results[i], i == 4 ? Result{30, 50} : one_result(1 + i % 6, i % 3));
  }
}

TEST_P(Engines, ServeManyThreads) {
  const Engine first = open_engine(colour_detector(), options());
  const Engine second = open_engine(colour_detector(2), options());
  const auto work = [&](int thread) {
    const Picture picture = one_object(1 + thread % 6, thread % 3);
    for (int round = 0; round < 20; ++round)
      for (const Result& result :
           (thread % 2 == 0 ? first : second).run(std::vector(1 + round % 2, picture.view()), {}))
        expect_same(result, one_result(1 + thread % 6, thread % 3));
  };
  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < 8; ++thread) threads.push_back(std::async(std::launch::async, work, thread));
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(first.plans().compiled(), 2);
  EXPECT_EQ(second.plans().compiled(), 1);
}

/// y = x * x, in float16, with x fixed at 1x2.
Network squaring() {
  return {.source = "square.onnx",
          .opset = 13,
          .inputs = {{"x", DataType::Float16, {1, 2}}},
          .outputs = {{"y", DataType::Float16, {1, 2}}},
          .nodes = {{"Mul", "square", {"x", "x"}, {"y"}}}};
}

TEST_P(Engines, ConvertRealTensorsAndRebatchThem) {
  const Engine engine = open_engine(squaring(), options());
  const Tensor x = Tensor::from<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  for (const DataType type : {DataType::Float16, DataType::Float32, DataType::Float64}) {
    const Tensor y = engine.run_network({{"x", x.cast(type)}}).at("y");
    EXPECT_EQ(y.type(), DataType::Float16);
    EXPECT_EQ(y.shape(), (Shape{3, 2}));
    const Tensor real = y.cast(DataType::Float32);
    EXPECT_TRUE(std::ranges::equal(real.values<float>(), std::array{1, 4, 9, 16, 25, 36}));
  }
}

TEST_P(Engines, BenchmarkEveryScope) {
  const Engine engine = open_engine(colour_detector(2), options());
  for (const Scope scope : {Scope::Network, Scope::Pixels, Scope::Host}) {
    const Benchmark result = engine.benchmark({.batch = 3, .scope = scope, .seconds = 0.01, .profile = true});
    EXPECT_EQ(result.batch, 4);
    EXPECT_GE(result.runs, 5);
    EXPECT_LE(result.min_ms, result.median_ms);
    EXPECT_LE(result.median_ms, result.p99_ms);
    const bool overlaps = scope == Scope::Host && options().device.starts_with("cuda");
    EXPECT_EQ(result.upload_ms > 0, overlaps);
    EXPECT_EQ(result.images_per_s != 4000 / result.median_ms, overlaps);
    const auto is_nms = [](const Benchmark::Step& step) { return step.name == "postprocess"; };
    EXPECT_EQ(std::ranges::any_of(result.steps, is_nms), scope != Scope::Network);
  }
}

TEST(Engine, RefusesTensorsThatDoNotFit) {
  const Engine engine = open_engine(squaring(), kReference);
  const auto refuses = [&](const NamedTensors& inputs, std::initializer_list<std::string> words) {
    expect_error<InputError>([&] { engine.run_network(inputs); }, words);
  };
  refuses({}, {"square.onnx", "'x' is missing", "float16 1x2"});
  refuses({{"z", Tensor(DataType::Float32, {1, 2})}}, {"no input 'z'", "'x'"});
  refuses({{"x", Tensor(DataType::UInt8, {1, 2})}}, {"takes float16, not uint8"});
  refuses({{"x", Tensor(DataType::Float32, {2, 3})}}, {"shape 1x2, not 2x3"});
  refuses({{"x", Tensor(DataType::Float32, {0, 2})}}, {"shape 1x2, not 0x2"});
  refuses({{"x", Tensor(DataType::Float32, {})}}, {"not scalar"});
  refuses({{"x", Tensor(DataType::Float32, {limits::kBatch + 1, 2})}}, {"over the limit"});
}

TEST(Engine, KeepsOnlyTheLastUsedPlans) {
  Network network = squaring();
  network.inputs[0].shape = network.outputs[0].shape = {-1, -1};
  const Engine engine = open_engine(network, kReference);
  for (std::int64_t size = 2; size <= 50; ++size) {
    for (const Shape& shape : {Shape{1, 1}, Shape{2, size}})
      EXPECT_EQ(engine.run_network({{"x", Tensor(DataType::Float32, shape)}}).at("y").shape(), shape);
  }
  EXPECT_EQ(engine.plans().held(), limits::kPlans);
  EXPECT_EQ(engine.plans().compiled(), 50);
  expect_error<InputError>([&] { engine.benchmark({}); }, {"open", "--size"});
}

TEST(Engine, SharesPlansBetweenNearbyBatches) {
  const Engine engine = open_engine(colour_detector(), kReference);
  const Picture picture(8, 8);
  for (std::size_t batch = 0; batch <= 16; ++batch)
    EXPECT_EQ(engine.run(std::vector(batch, picture.view()), {}).size(), batch);
  EXPECT_EQ(engine.plans().compiled(), 8);  // 1, 2, 3, 4, 6, 8, 12 and 16.
}

TEST(Engine, RefusesBadPicturesAndThresholdsAndCarriesOn) {
  const Engine engine = open_engine(colour_detector(), kReference);
  const Picture picture = one_object(1, 1);
  EXPECT_THROW(run_one(engine, PictureView{}), InputError);
  expect_error<InputError>([&] { run_one(engine, picture, {.conf = 25}); }, {"conf", "0 to 1", "25"});
  expect_error<InputError>([&] { run_one(engine, picture, {.iou = std::nanf("")}); }, {"iou", "nan"});
  expect_same(run_one(engine, picture), one_result(1, 1));
  expect_same(run_one(engine, Picture(1, 5000)), {1, 5000});
}

TEST(Engine, WithoutAHeadSaysWhyAndStillBenchmarks) {
  const Engine engine = open_engine(squaring(), kReference);
  expect_error<ModelError>([&] { run_one(engine, Picture(4, 4)); }, {"square.onnx", "1x2", "--tensor"});
  EXPECT_THROW(engine.benchmark({.scope = Scope::Pixels}), ModelError);
  EXPECT_EQ(engine.benchmark({.batch = 3, .seconds = 0.01}).batch, 3);
}

TEST(Devices, AutoSaysWhatItTookAndWhy) {
  const Machine machine = survey_machine();
  const bool usable = !machine.gpus.empty() && machine.nvrtc_problem.empty();
  EXPECT_EQ(machine.automatic.id, usable ? "cuda:0" : "cpu");
  EXPECT_NE(machine.automatic.reason.find("GPU"), std::string::npos);
  EXPECT_EQ(open_device({.device = "cpu"}).info.reason, "");
}

TEST(Devices, NeverFallBack) {
  EXPECT_THROW(open_device({.device = "cuda:4096"}), DeviceError);
  expect_error<DeviceError>([] { open_device({.device = "cpu", .precision = Precision::Fp16}); }, {"fp16", "GPU"});
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", ""})
    expect_error<InputError>([&] { Model("any.onnx", {.device = name}); }, {"no device", "cuda:N"});
}

}  // namespace
}  // namespace lobula::test
