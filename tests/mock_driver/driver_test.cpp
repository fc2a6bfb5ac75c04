// What no one machine can show: several GPUs of different kinds, an old driver, and a driver that refuses.
#include "mock_driver/driver.h"

#include <future>

#include "backend/cuda/backend.h"
#include "graph/ops/conv.h"
#include "lobula/gpu_decoder.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

class MockDriver : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string why = cuda::survey().nvrtc_problem; !why.empty()) GTEST_SKIP() << why;
  }
  void TearDown() override {
    EXPECT_EQ(mock::contexts_pushed(), 0);
    for (const mock::Gpu& one : mock::state().gpus) EXPECT_EQ(one.used, 0) << one.name;
  }

  static mock::Gpu& gpu(int index) { return mock::state().gpus.at(index); }
  static Engine open(int index) { return open_engine(colour_detector(), {.device = "cuda:" + std::to_string(index)}); }

  const Picture picture = one_object(1, 1);
};

TEST_F(MockDriver, AnyGpuIsUsedFromAnyThread) {
  const int on_first = gpu(0).graphs_launched;
  const int on_second = gpu(1).graphs_launched;
  const auto on_a_thread = [](auto work) { return std::async(std::launch::async, work); };
  const ModelOptions options{.device = "cuda:1"};
  auto engine =
      on_a_thread([&] { return std::make_unique<Engine>(colour_detector(), open_device(options), options); }).get();
  std::vector<std::future<Result>> runs;
  for (int i = 0; i < 4; ++i) runs.push_back(on_a_thread([&] { return run_one(*engine, picture); }));
  for (auto& run : runs) EXPECT_EQ(run.get().width, 128);
  EXPECT_EQ(gpu(0).graphs_launched, on_first);
  EXPECT_EQ(gpu(1).graphs_launched, on_second + 4);
  EXPECT_EQ(gpu(0).used, 0);
  EXPECT_GT(gpu(1).used, 0);
  on_a_thread([&] { engine.reset(); }).get();

  expect_error<DeviceError>([] { open(5); }, {"no GPU 5", "has 5", "doctor"});
}

TEST_F(MockDriver, AGpuWithNoKernelsIsRefusedAtLoad) {
  expect_error<DeviceError>([] { open(mock::Kepler); }, {"Tesla K80", "sm_37", "--device cpu"});
  expect_error<DeviceError>([] { open_device({.device = "cuda:1@sm_87"}); }, {"Tesla T4", "sm_87", "older"});
}

TEST_F(MockDriver, AGpuNewerThanNvrtcRunsOlderKernels) {
  const Engine engine = open(mock::Future);
  EXPECT_NE(engine.device().name.find("sm_990 limited to sm_"), std::string::npos) << engine.device().name;
  EXPECT_EQ(run_one(engine, picture).width, 128);
}

TEST_F(MockDriver, DoctorSaysWhatEachGpuLacks) {
  const Machine machine = survey_machine();
  EXPECT_EQ(machine.gpus.at(mock::T4).note, "");
  EXPECT_NE(machine.gpus.at(mock::Kepler).note.find("cannot be used"), std::string::npos);
  for (const char* words : {"cannot compile for sm_990", "pip install"})
    EXPECT_NE(machine.gpus.at(mock::Future).note.find(words), std::string::npos) << words;
}

TEST_F(MockDriver, TuringWithoutTensorCoresTakesSimtKernels) {
  const auto uses = [](int index, const char* core) {
    Graph graph;
    Value* x = graph.add_input("x", {DataType::Float32, {1, 16, 8, 8}});
    const auto zeros = [&](const Shape& shape) { return graph.add_constant(Tensor(DataType::Float32, shape)); };
    graph.add_output("y", graph.add(ops::Conv{}, {x, zeros({16, 16, 1, 1}), zeros({16})}));
    const auto plan = cuda::open_backend(index)->compile(std::move(graph), {.precision = DataType::Float16});
    return std::ranges::any_of(plan->new_execution()->profile(), [&](const StepTime& step) {
      return step.kernel.starts_with("Conv") && step.kernel.find(core) != std::string::npos;
    });
  };
  EXPECT_TRUE(uses(mock::Gtx1650, "simt"));
  EXPECT_TRUE(uses(mock::T4, "mma"));
}

TEST_F(MockDriver, OutOfMemoryAtAnyPointLeavesNothingBehind) {
  const std::size_t plenty = gpu(mock::T4).memory;
  std::size_t needed = 0;
  {
    const Engine engine = open(mock::T4);
    run_one(engine, picture);
    needed = gpu(mock::T4).used;
  }
  // Among the weights, at the activations, and at the picture.
  for (const std::size_t memory : {std::size_t{0}, std::size_t{2000}, needed / 2, needed - 1}) {
    const Engine engine = open(mock::T4);
    gpu(mock::T4).memory = memory;
    expect_error<DeviceError>([&] { run_one(engine, picture); }, {"Tesla T4", "out of memory", "smaller batch"});
    gpu(mock::T4).memory = plenty;
    EXPECT_EQ(run_one(engine, picture).width, 128);
    EXPECT_EQ(gpu(mock::T4).used, needed);
  }
}

TEST_F(MockDriver, ARejectedKernelIsCompiledAgain) {
  mock::state().modules_to_reject = 1;
  EXPECT_EQ(run_one(open(mock::T4), picture).width, 128);
  mock::state().modules_to_reject = 2;
  expect_error<DeviceError>([&] { run_one(open(mock::T4), picture); }, {"cuModuleLoadData", "doctor"});
}

TEST_F(MockDriver, AnIntegratedGpuReadsPageLockedFramesInPlace) {
  const Picture frame(1000, 500);
  const std::span bytes = std::as_bytes(std::span(frame.row(0), frame.pitch() * frame.height()));
  const auto is_copied = [&](int index, std::span<const std::byte> locked) {
    const Engine engine = open(index);
    run_one(engine, picture);
    mock::state().page_locked = locked;
    const std::size_t before = gpu(index).uploaded;
    run_one(engine, frame);
    mock::state().page_locked = {};
    return gpu(index).uploaded - before > 1000;
  };
  EXPECT_FALSE(is_copied(mock::Orin, bytes));
  EXPECT_TRUE(is_copied(mock::Orin, bytes.first(bytes.size() / 2)));
  EXPECT_TRUE(is_copied(mock::Orin, {}));
  EXPECT_TRUE(is_copied(mock::T4, bytes));
}

TEST_F(MockDriver, MemoryLevelsOffOverAThousandSizesAndBatches) {
  const Engine engine = open(mock::T4);
  const Picture largest(200, 150);
  const auto run = [&](int width, int height, int batch) {
    engine.run(std::vector(batch, PictureView{largest.row(0), width, height, largest.pitch()}), {});
  };
  for (const int batch : {1, 2}) run(200, 150, batch);
  const std::size_t level = gpu(mock::T4).used;
  for (int i = 0; i < 1000; ++i) run(200 - i % 40, 150 - i / 40, 1 + i % 2);
  EXPECT_EQ(gpu(mock::T4).used, level);
}

const Stream kCallersStream = reinterpret_cast<Stream>(7);

TEST_F(MockDriver, AFrameOnTheGpuIsReadInPlaceAfterItsStream) {
  const Engine engine = open(mock::T4);
  const GpuMemory memory(mock::T4, 1000 * 750);
  const PictureView frame{
      reinterpret_cast<std::uint8_t*>(memory.data()), 1000, 500, 1000, PixelFormat::Nv12, Memory::Gpu, kCallersStream};
  run_one(engine, picture);
  const std::size_t before = gpu(mock::T4).uploaded;
  mock::take_log();
  EXPECT_EQ(run_one(engine, frame).width, 1000);
  EXPECT_EQ(mock::take_log().find("record 7, wait own, upload own, upload own, graph own, download own"), 0);
  EXPECT_EQ(gpu(mock::T4).uploaded - before, sizeof(ops::Frame) + 2 * sizeof(float));

  PictureView wrong = frame;
  wrong.height = 502;
  expect_error<InputError>([&] { run_one(engine, wrong); }, {"pass the end"});
  wrong = picture;
  wrong.memory = Memory::Gpu;
  expect_error<InputError>([&] { run_one(engine, wrong); }, {"said to be on a GPU"});
  expect_error<InputError>([&] { run_one(open(mock::Orin), frame); }, {"on cuda:1", "runs on cuda:0"});
  expect_error<InputError>([&] { run_one(open_engine(colour_detector(), {.device = "cpu"}), frame); }, {"on cpu"});
}

TEST_F(MockDriver, TensorsOnTheGpuNeverPassThroughTheHost) {
  const Engine engine = open(mock::T4);
  const GpuMemory memory(mock::T4, 1 << 16);
  const GpuMemory elsewhere(mock::Orin, 1 << 16);
  const auto calls = [&](const GpuMemory& on, DataType type, bool wait) {
    const Bindings request{{{"images", {on.data(), type, {1, 3, 32, 64}, Memory::Gpu, kCallersStream}}},
                           {{"output0", {on.data(), type, {7, 32}, Memory::Gpu, kCallersStream}}}};
    engine.run_bindings({&request, 1}, {.wait = wait});
    mock::take_log();
    engine.run_bindings({&request, 1}, {.wait = wait});
    return mock::take_log();
  };
  using enum DataType;
  EXPECT_EQ(calls(memory, Float32, true), "record 7, wait own, copy own, graph own, copy own, sync own");
  EXPECT_EQ(calls(elsewhere, Float32, false), "record 7, wait own, copy own, graph own, copy own, record own, wait 7");
  for (const DataType type : {Float16, Float64})
    EXPECT_EQ(calls(memory, type, false), "record 7, wait own, kernel own, graph own, kernel own, record own, wait 7");
  expect_error<InputError>([&] { calls(elsewhere, Float16, true); }, {"on cuda:0", "runs on cuda:1"});
}

TEST_F(MockDriver, AnIpcHandleOpensWithinItsAllocationAndIsClosed) {
  const GpuMemory owner(mock::T4, 100);
  const std::array sent{std::byte{1}, std::byte{2}};
  owner.upload(48, sent);
  {
    const GpuMemory opened = GpuMemory::open(mock::T4, owner.ipc_handle(), 50);
    std::array<std::byte, 2> received{};
    opened.download(48, received);
    EXPECT_EQ(received, sent);
    expect_error<InputError>([&] { opened.download(49, received); }, {"offset 49", "50 bytes"});
    expect_error<InputError>([&] { opened.upload(SIZE_MAX, sent); }, {"pass the end"});
    EXPECT_EQ(gpu(mock::T4).handles_open, 1);
  }
  expect_error<InputError>([&] { GpuMemory::open(mock::T4, owner.ipc_handle(), 101); }, {"101", "100"});
  expect_error<InputError>([&] { GpuMemory::open(mock::T4, sent, 1); }, {"64 bytes, not 2"});
  expect_error<InputError>([&] { GpuMemory::open(mock::T4, GpuMemory::IpcHandle{}, 1); }, {"live memory"});
  EXPECT_EQ(gpu(mock::T4).handles_open, 0);
}

TEST_F(MockDriver, PlainJpegsAreDecodedOnTheGpuAndAllElseOnTheHost) {
  setenv("LOBULA_NVJPEG", "libm.so.6", 1);
  expect_error<DeviceError>([] { GpuDecoder{mock::T4}; }, {"nvJPEG", "pip install"});
  setenv("LOBULA_NVJPEG", "libcuda.so.1", 1);
  const std::string jpeg = encode_picture(Picture(16, 8), ".jpg");
  const DecodedPicture outliving = GpuDecoder(mock::T4).decode(std::as_bytes(std::span(jpeg)));
  EXPECT_EQ(Picture(outliving.view, PixelFormat::Rgb).row(7)[47], 77);

  const GpuDecoder decoder(mock::T4);
  const auto decode = [&](const std::string& file) { return decoder.decode(std::as_bytes(std::span(file))); };
  const std::uint8_t* first = decode(jpeg).view.pixels;
  const DecodedPicture held = decode(jpeg);
  EXPECT_EQ(held.view.pixels, first);
  EXPECT_EQ(held.view.memory, Memory::Gpu);
  EXPECT_NE(decode(jpeg).view.pixels, first);

  // The second is one in which nvJPEG finds another size than its buffer has.
  for (const std::string& file :
       {encode_picture(Picture(16, 8), ".png"), encode_picture(Picture(8, 8), ".jpg"), jpeg + "trailer"})
    EXPECT_EQ(decode(file).view.memory, Memory::Host);
  expect_error<InputError>([&] { decode(jpeg.substr(0, 100)); }, {"cut off"});
  mock::state().nvjpeg_status = 4;
  EXPECT_EQ(decode(jpeg).view.memory, Memory::Host);
  mock::state().nvjpeg_status = 6;
  expect_error<DeviceError>([&] { decode(jpeg); }, {"nvjpegDecode", "status 6"});
  mock::state().nvjpeg_status = 0;
}

}  // namespace
}  // namespace lobula::test
