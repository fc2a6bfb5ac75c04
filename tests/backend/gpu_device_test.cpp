// Devices and their memory, on real GPUs. tests/mock_driver has the cases that need other hardware.
#include <cstring>
#include <future>

#include "backend/cuda/backend.h"
#include "backend/cuda/runtime/device.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "support/backends.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

class CudaDevices : public testing::Test {
 protected:
  void SetUp() override { LOBULA_NEEDS_GPU(); }

  void expect_finds_the_object(const Engine& engine, const PictureView& view) const {
    expect_close(run_one(engine, view), expected, 0.01F, 0.002F);
  }

  const Picture picture = one_object(3, 1);
  const Result expected = run_one(open_engine(colour_detector(), {.device = "reference"}), picture);
};

TEST_F(CudaDevices, EachIsLoadedOnOneThreadAndRunOnAnother) {
  for (int gpu = 0; gpu < cuda::gpu_count(); ++gpu) {
    const Engine engine = open_engine(colour_detector(), {.device = "cuda:" + std::to_string(gpu)});
    expect_finds_the_object(engine, picture);
    std::async(std::launch::async, [&] { expect_finds_the_object(engine, picture); }).get();
  }
}

TEST_F(CudaDevices, OutOfMemoryIsOneErrorAndTheNextLoadWorks) {
  // Outputs of a gibibyte each, more of them than the GPU holds.
  Graph graph;
  Value* x = graph.add_input("x", {DataType::Float32, {1, 1}});
  for (std::size_t gibibytes = 0; gibibytes <= cuda::facts_of(0).memory_bytes >> 30; ++gibibytes)
    graph.add_output("y" + std::to_string(gibibytes), expand(graph, x, {1 << 14, 1 << 14}));
  const std::size_t held = cuda::Device::bytes_held();
  expect_error<DeviceError>([&] { cuda::open_backend()->compile(std::move(graph), {})->new_execution(); },
                            {"out of memory", "are free", "smaller batch"});
  EXPECT_EQ(cuda::Device::bytes_held(), held);
  expect_finds_the_object(open_engine(colour_detector(), {.device = "cuda"}), picture);
}

TEST_F(CudaDevices, AJetsonsPathReadsPageLockedFramesInPlace) {
  const cuda::Device& device = cuda::Device::get(0, 53);
  const std::size_t bytes = picture.pitch() * picture.height();
  constexpr unsigned kMapped = 2;
  void* pixels = nullptr;
  const cuda::Device::Scope scope(device);
  cuda::Call<void**, std::size_t, unsigned>(cuda::driver().library, "cuMemHostAlloc")(&pixels, bytes, kMapped);
  const cuda::Owned owner = device.own(pixels, {cuda::driver().library, "cuMemFreeHost"});
  std::memcpy(pixels, picture.row(0), bytes);
  EXPECT_TRUE(device.address_in_place({static_cast<const std::byte*>(pixels), bytes}));
  expect_finds_the_object(open_engine(colour_detector(), {.device = "cuda@sm_53"}),
                          {static_cast<const std::uint8_t*>(pixels), 128, 64, picture.pitch()});
}

// FP16 is not the default of sm_61, so no other test takes this path.
class CudaSlowHalves : public GraphTest {};
INSTANTIATE_TEST_SUITE_P(, CudaSlowHalves,
                         testing::Values(BackendCase{"sm61", DataType::Float16, true,
                                                     [] { return cuda::open_backend(0, 61); }}),
                         testing::PrintToStringParamName());

TEST_P(CudaSlowHalves, AreMultipliedAsFloats) {
  LOBULA_NEEDS_GPU();
  if (cuda::facts_of(0).architecture < 61) GTEST_SKIP() << "the GPU is older than sm_61";
  const ops::Conv conv{{{3, 3}}};
  expect_matches_reference({graph.add(conv, {input({2, 19, 13, 31}), constant({21, 19, 3, 3}, 0.08F), constant({21})})},
                           4);
}

}  // namespace
}  // namespace lobula::test
