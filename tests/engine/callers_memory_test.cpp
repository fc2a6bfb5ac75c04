// Frames and tensors that the caller holds: in host memory on every device, and in a GPU's own on a GPU.
#include <latch>
#include <random>

#include "base/files.h"
#include "base/limits.h"
#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

const ModelOptions kReference{.device = "reference"};

Bytes noise(std::size_t count) {
  Bytes bytes(count);
  std::ranges::generate(bytes, [random = std::minstd_rand()]() mutable { return random() >> 8; });
  return bytes;
}

std::vector<float> reals(const Tensor& tensor) {
  const Tensor converted = tensor.cast(DataType::Float32);
  return {converted.values<float>().begin(), converted.values<float>().end()};
}

/// y = x * x and z = -x, for rows of two.
Network squaring(std::int64_t batch) {
  return {.source = "square.onnx",
          .opset = 13,
          .inputs = {{"x", DataType::Float32, {batch, 2}}},
          .outputs = {{"y", DataType::Float32, {batch, 2}}, {"z", DataType::Float16, {batch, 2}}},
          .nodes = {{"Mul", "square", {"x", "x"}, {"y"}}, {"Neg", "negate", {"x"}, {"z"}}}};
}

class CallersData : public OnTarget {
 protected:
  static std::vector<Memory> memories() {
    return gpu_index(options().device) ? std::vector{Memory::Host, Memory::Gpu} : std::vector{Memory::Host};
  }

  /// The bytes themselves, or a copy on the GPU that lives until the test ends.
  void* placed(std::span<const std::byte> bytes, Memory memory) {
    if (memory == Memory::Host) return const_cast<std::byte*>(bytes.data());
    const GpuMemory& copy = copies_.emplace_back(0, bytes.size());
    copy.upload(0, bytes);
    return copy.data();
  }
  const std::uint8_t* placed(const Bytes& bytes, Memory memory) {
    return static_cast<const std::uint8_t*>(placed(std::as_bytes(std::span(bytes)), memory));
  }
  TensorView placed(const Tensor& tensor, Memory memory) {
    return {placed(tensor.bytes(), memory), tensor.type(), tensor.shape(), memory};
  }

  std::vector<float> read(const TensorView& view) const {
    Tensor tensor(view.type, view.shape);
    if (view.memory == Memory::Host) {
      std::ranges::copy(bytes_of(view), tensor.bytes().begin());
    } else {
      std::ranges::find(copies_, view.data, &GpuMemory::data)->download(0, tensor.bytes());
    }
    return reals(tensor);
  }

 private:
  std::vector<GpuMemory> copies_;
};
INSTANTIATE_TEST_SUITE_P(On, CallersData, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

TEST_P(CallersData, EveryFormatGivesTheResultOfItsRgbCopy) {
  using enum PixelFormat;
  const Engine engine = open_engine(colour_detector(), options());
  const Bytes bytes = noise(3 * 440 * 60);
  const Bytes chroma(bytes.rbegin(), bytes.rend());
  // These tiles start at odd pixels too, within NV12's pairs.
  const RunOptions whole{.conf = 0.001F};
  const RunOptions tiled{.conf = 0.001F, .tile = Tiling{Size{47, 29}, 0.25F}};
  for (const Memory memory : memories()) {
    for (PictureView view :
         std::vector<PictureView>{{.format = Rgb},
                                  {.format = Bgr},
                                  {.format = Grey},
                                  {.format = Rgba},
                                  {.format = Bgra},
                                  {.format = Nv12},
                                  {.format = Nv12, .chroma = chroma.data(), .colours = YuvColours::Bt709},
                                  {.format = PlanarRgb},
                                  {.format = PlanarRgb, .plane_pitch = 440 * 60}}) {
      SCOPED_TRACE(testing::Message() << "format " << int(view.format) << " in memory " << int(memory));
      view.pixels = bytes.data();
      view.width = 107;
      view.height = 55;
      view.pitch = 440;
      const Picture copy(view, Rgb);
      view.memory = memory;
      view.pixels = placed(bytes, memory);
      if (view.chroma != nullptr) view.chroma = placed(chroma, memory);
      for (const RunOptions& run : {whole, tiled}) {
        const Result expected = run_one(engine, copy, run);
        EXPECT_FALSE(expected.detections.empty());
        EXPECT_TRUE(run_one(engine, view, run) == expected);
      }
      const Picture again(view, Rgb);
      EXPECT_TRUE(std::equal(copy.row(0), copy.row(copy.height()), again.row(0)));
    }
  }
}

TEST_P(CallersData, AsynchronousRunsOutliveTheirModel) {
  std::vector<Picture> pictures;
  std::vector<std::future<std::vector<Result>>> pending;
  const Memory memory = memories().back();
  {
    const Model model("tests/engine/format1.lobula", options());
    for (int i = 0; i < 6; ++i) {
      PictureView view = pictures.emplace_back(one_object(1 + i, i % 3));
      view.pixels = static_cast<std::uint8_t*>(placed(std::as_bytes(std::span(view.row(0), view.row(64))), memory));
      view.memory = memory;
      pending.push_back(model.run_async(std::vector{view, view}));
    }
    EXPECT_THROW(std::ignore = model.run_async(std::vector<PictureView>(1)), InputError);
  }
  for (int i = 0; i < 6; ++i) {
    const Result result = pending[i].get().at(1);
    ASSERT_EQ(result.detections.size(), 1);
    EXPECT_EQ(result.detections[0].class_id, i % 3);
    EXPECT_NEAR(result.detections[0].box[0], 16 * i + 12, 0.01);
  }
}

TEST_P(CallersData, RequestsRunAsOneBatchAndEachGetsItsOwnRows) {
  using enum DataType;
  for (const std::int64_t declared : {1, -1}) {
    const Engine engine = open_engine(squaring(declared), options());
    for (const Memory memory : memories()) {
      for (const DataType type : {Float32, Float16, Float64}) {
        const std::array x{Tensor::from<float>({1, 2}, {1, 2}).cast(type),
                           Tensor::from<float>({3, 2}, {3, 4, 5, 6, 7, 8}), Tensor::from<float>({1, 2}, {9, 10})};
        const std::array y{Tensor(Float32, {1, 2}), Tensor(type, {7}), Tensor(type, {1, 2})};
        const std::vector<Bindings> requests{
            {{{"x", placed(x[0], memory)}}, {{"y", placed(y[0], memory)}}},
            {{{"x", placed(x[1], memory)}}, {{"y", placed(y[1], memory)}}, std::vector<std::string>()},
            {{{"x", view_of(x[2])}}, {{"z", placed(y[2], memory)}}, std::vector<std::string>{"z"}}};
        const std::vector<NetworkResult> results = engine.run_bindings(requests, {.open_axis_is_batch = true});
        EXPECT_EQ(read(requests[0].outputs.at("y")), (std::vector<float>{1, 4}));
        EXPECT_EQ(reals(results[0].tensors.at("z")), (std::vector<float>{-1, -2}));
        EXPECT_EQ(results[0].tensors.at("z").type(), Float16);
        EXPECT_EQ(read(requests[1].outputs.at("y")), (std::vector<float>{9, 16, 25, 36, 49, 64, 0}));
        EXPECT_EQ(results[1].shapes, (NamedShapes{{"y", {3, 2}}}));
        EXPECT_TRUE(results[1].tensors.empty());
        EXPECT_EQ(read(requests[2].outputs.at("z")), (std::vector<float>{-9, -10}));
        EXPECT_EQ(reals(results[2].tensors.at("z")), (std::vector<float>{-9, -10}));
      }
    }
    EXPECT_EQ(engine.plans().compiled(), 1);
  }
}

TEST_P(CallersData, AnyByteButZeroIsTrue) {
  const Network network{.source = "flags.onnx",
                        .opset = 13,
                        .inputs = {{"x", DataType::Bool, {3}}},
                        .outputs = {{"y", DataType::Float32, {3}}},
                        .nodes = {{"Cast", "count", {"x"}, {"y"}, {{"to", std::int64_t{1}}}}}};
  const Engine engine = open_engine(network, options());
  Tensor flags(DataType::Bool, {3});
  std::ranges::copy(std::array{std::byte{2}, std::byte{0}, std::byte{255}}, flags.bytes().begin());
  const std::vector<float> expected{1, 0, 1};
  EXPECT_EQ(reals(engine.run_network({{"x", flags}}).at("y")), expected);
  const Bindings request{{{"x", view_of(flags)}}};
  EXPECT_EQ(reals(engine.run_bindings({&request, 1}, {}).at(0).tensors.at("y")), expected);
}

TEST_P(CallersData, QueuedRunsKeepTheirOrderOnTheCallersStream) {
  const std::array engines{open_engine(squaring(1), options()), open_engine(squaring(1), options())};
  const std::array tensors{Tensor::from<float>({1, 2}, {2, 3}), Tensor(DataType::Float32, {1, 2})};
  const std::array views{placed(tensors[0], memories().back()), placed(tensors[1], memories().back())};
  // Each engine has a stream of its own, and reads what the other wrote.
  for (int i = 0; i < 2; ++i) {
    const Bindings request{{{"x", views.at(i)}}, {{"y", views.at(1 - i)}}, std::vector<std::string>()};
    engines.at(i).prepare_network({{"x", {1, 2}}}, {});
    engines.at(i).run_bindings({&request, 1}, {.wait = false});
  }
  EXPECT_EQ(read(views[0]), (std::vector<float>{16, 81}));
}

TEST_P(CallersData, AnOutputOfVaryingSizeFillsTheStartOfItsView) {
  const Engine engine = open_engine({.source = "nonzero.onnx",
                                     .opset = 13,
                                     .inputs = {{"x", DataType::Float32, {4}}},
                                     .outputs = {{"y", DataType::Int64, {1, -1}}},
                                     .nodes = {{"NonZero", "find", {"x"}, {"y"}}}},
                                    options());
  const std::array x{Tensor::from<float>({4}, {0, 5, 0, 7}), Tensor::from<float>({4}, {0, 0, 1, 0})};
  const Tensor y(DataType::Int64, engine.outputs_for({{"x", {4}}}, {}).at(0).shape);
  const std::vector<Bindings> requests{{{{"x", view_of(x[0])}}, {{"y", placed(y, memories().back())}}},
                                       {{{"x", placed(x[1], memories().back())}}}};
  const std::vector<NetworkResult> results = engine.run_bindings(requests, {});
  EXPECT_EQ(results[0].shapes.at("y"), (Shape{1, 2}));
  EXPECT_EQ(read(requests[0].outputs.at("y")), (std::vector<float>{1, 3, 0, 0}));
  EXPECT_EQ(reals(results[1].tensors.at("y")), std::vector<float>{2});
}

TEST(GpuMemory, OpensInAnotherProcess) {
  LOBULA_NEEDS_GPU();
  // The child runs this test again from its start, and finds the file of the handle in its environment.
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  constexpr const char* kVariable = "LOBULA_TEST_IPC_HANDLE";
  const GpuMemory memory(0, 4096);
  std::optional<ScratchFolder> folder;
  if (environment(kVariable).empty()) {
    const GpuMemory::IpcHandle handle = memory.ipc_handle();
    const std::filesystem::path path = folder.emplace() / "handle";
    write_file(path, std::string_view(reinterpret_cast<const char*>(handle.data()), handle.size()));
    setenv(kVariable, path.c_str(), 1);
  }
  const std::array sent{std::byte{7}, std::byte{9}};
  const auto write_and_leave = [&] {
    const std::string handle = read_file(environment(kVariable), 64);
    GpuMemory::open(0, std::as_bytes(std::span(handle)), 4096).upload(100, sent);
    std::_Exit(0);
  };
  EXPECT_EXIT(write_and_leave(), testing::ExitedWithCode(0), "");
  unsetenv(kVariable);
  std::array<std::byte, 2> received{};
  memory.download(100, received);
  EXPECT_EQ(received, sent);
}

TEST(Nv12, TheColourBarsOfEachStandardComeOutPure) {
  const auto colour = [](YuvColours colours, std::uint8_t y, std::uint8_t u, std::uint8_t v) {
    const Bytes bytes{y, y, u, v};
    const Picture rgb(
        {.pixels = bytes.data(), .width = 1, .height = 1, .pitch = 2, .format = PixelFormat::Nv12, .colours = colours},
        PixelFormat::Rgb);
    return Bytes(rgb.row(0), rgb.row(1));
  };
  using Bar = std::array<std::uint8_t, 3>;
  using Bars = std::pair<YuvColours, std::array<Bar, 3>>;
  for (const auto& [colours, bars] : {Bars{YuvColours::Bt601, {{{81, 90, 240}, {145, 54, 34}, {41, 240, 110}}}},
                                      Bars{YuvColours::Bt709, {{{63, 102, 240}, {173, 42, 26}, {32, 240, 118}}}},
                                      Bars{YuvColours::Bt601Full, {{{76, 85, 255}, {150, 44, 21}, {29, 255, 107}}}},
                                      Bars{YuvColours::Bt709Full, {{{54, 99, 255}, {182, 30, 12}, {18, 255, 116}}}}})
    for (int bar = 0; bar < 3; ++bar)
      for (int c = 0; c < 3; ++c)
        EXPECT_NEAR(colour(colours, bars.at(bar)[0], bars.at(bar)[1], bars.at(bar)[2])[c], c == bar ? 255 : 0, 1.5);
}

TEST(Bindings, AreRefusedUnlessTheyFit) {
  const Engine engine = open_engine(squaring(1), kReference);
  const Tensor tensor(DataType::Float32, {1, 2});
  const TensorView x = view_of(tensor);
  const auto refuses = [&](const Bindings& request, std::initializer_list<std::string> words) {
    expect_error<InputError>([&] { engine.run_bindings({&request, 1}, {}); }, words);
  };
  refuses({}, {"'x' is missing"});
  refuses({{{"x", {nullptr, x.type, x.shape}}}}, {"null"});
  refuses({{{"x", {x.data, x.type, {-1, 2}}}}}, {"open"});
  refuses({{{"x", {x.data, x.type, x.shape, Memory::Gpu}}}}, {"on a GPU", "reference"});
  refuses({{{"x", x}}, {{"w", x}}}, {"no output 'w'", "'y' (float32 1x2)"});
  refuses({{{"x", x}}, {}, std::vector<std::string>{"w"}}, {"no output 'w'"});
  refuses({{{"x", x}}, {{"y", {x.data, DataType::Int32, {2}}}}}, {"float32, not int32"});
  refuses({{{"x", x}}, {{"y", {x.data, x.type, {1}}}}}, {"1x2", "only 1"});
}

TEST(Bindings, DoNotMixRowsOfAnOpenAxisUnlessAsked) {
  Network network = squaring(-1);
  network.nodes[0] = {"Softmax", "down", {"x"}, {"y"}, {{"axis", std::int64_t{0}}}};
  const Tensor x(DataType::Float32, {2, 2});
  const std::vector<Bindings> requests(2, {{{"x", view_of(x)}}});
  for (const NetworkResult& result : open_engine(network, kReference).run_bindings(requests, {}))
    EXPECT_EQ(reals(result.tensors.at("y")), std::vector<float>(4, 0.5F));
}

TEST(PreparedPlans, ServeSmallerBatchesAndAreNeverDropped) {
  Network network = squaring(-1);
  network.inputs[0].shape[1] = -1;
  const Engine engine = open_engine(network, {.device = "reference", .max_batch = 8});
  const NetworkOptions batched{.open_axis_is_batch = true};
  const auto run = [&](const Shape& shape) {
    const Tensor x(DataType::Float32, shape);
    const Bindings request{{{"x", view_of(x)}}};
    EXPECT_EQ(engine.run_bindings({&request, 1}, batched)[0].tensors.at("y").shape(), shape);
    EXPECT_EQ(engine.outputs_for({{"x", shape}}, batched).at(1).shape, shape);
  };
  EXPECT_FALSE(engine.is_compiled({{"x", {3, 2}}}, batched));
  engine.prepare_network({{"x", {5, 2}}}, batched);
  for (std::int64_t width = 3; width < 3 + 2 * limits::kPlans; ++width) run({1, width});
  const std::size_t compiled = engine.plans().compiled();
  for (std::int64_t batch = 1; batch <= 5; ++batch) {
    EXPECT_TRUE(engine.is_compiled({{"x", {batch, 2}}}, batched));
    run({batch, 2});
  }
  EXPECT_EQ(engine.plans().compiled(), compiled);
  run({11, 2});
}

TEST(PreparedPlans, ServePictures) {
  const Engine engine = open_engine(colour_detector(), kReference);
  engine.prepare(5, {});
  const Picture picture = one_object(1, 1);
  for (std::size_t batch = 1; batch <= 5; ++batch)
    EXPECT_EQ(engine.run(std::vector(batch, picture.view()), {}).back().detections.size(), 1);
  EXPECT_EQ(engine.plans().compiled(), 1);
  expect_error<InputError>([&] { engine.prepare(33, {}); }, {"max_batch", "32"});
  EXPECT_THROW(engine.prepare(1, Size{}), InputError);
}

TEST(PreparedPlans, RunWhileAnotherIsCompiled) {
  PlanCache cache;
  const auto pool = [] { return std::make_shared<ExecutionPool>(nullptr, Ports{}); };
  const auto first = cache.get({}, pool);
  cache.keep({}, first);
  std::latch compiling(1);
  std::latch served(1);
  const auto slowly = [&] {
    compiling.count_down();
    served.wait();
    return pool();
  };
  auto second = std::async(std::launch::async, [&] { return cache.get({.copies = 2}, slowly); });
  compiling.wait();
  EXPECT_EQ(cache.get({}, pool), first);
  EXPECT_FALSE(cache.holds({.copies = 2}));
  served.count_down();
  EXPECT_NE(second.get(), first);
}

}  // namespace
}  // namespace lobula::test
