// Compiling for GPUs that are not there.
#include "backend/cuda/ahead.h"
#include "backend/cuda/backend.h"
#include "backend/cuda/runtime/cache.h"
#include "backend/cuda/runtime/nvrtc.h"
#include "backend/cuda/schedule.h"
#include "graph/ops/conv.h"
#include "import/import.h"
#include "support/files.h"
#include "vision/description/describe.h"
#include "vision/heads/pipeline.h"

namespace lobula::test {
namespace {

/// "" if some installed NVRTC compiles for the architecture.
std::string why_no_compiler(int architecture) {
  const std::string missing = cuda::survey().nvrtc_problem;
  return missing.empty() ? cuda::Nvrtc::get(architecture).problem_with(architecture) : missing;
}

class CompilesAhead : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Sm, CompilesAhead, testing::Values(53, 61, 72, 75, 87, 90, 120),
                         testing::PrintToStringParamName());

TEST_P(CompilesAhead, EachKindOfYolo11nsKernelsFromPixelsToBoxes) {
  LOBULA_NEEDS_ZOO();
  if (const std::string why = why_no_compiler(GetParam()); !why.empty()) GTEST_SKIP() << why;
  const DescribedNetwork described = describe_network(import_network(zoo() / "onnx/yolo11n.onnx"), {});
  ASSERT_TRUE(described.graph);
  Graph graph = described.graph->clone();
  pipeline::add_head(graph, described.description);
  const cuda::Target target = cuda::target_for(GetParam());
  const cuda::Schedule planned = cuda::schedule(std::move(graph), target, {.precision = target.fastest_precision()});
  // All of them take minutes, which tests/peers/architectures spends. Most differ only in their constants.
  std::map<std::string, cuda::Kernel> kinds;
  for (cuda::Kernel& kernel : cuda::choose_kernels(planned.program, target)) {
    cuda::require_fit(kernel, "", target);
    const std::string kind = kernel.entry + kernel.tactic.substr(0, kernel.tactic.find_first_of("0123456789"));
    kinds.try_emplace(kind, std::move(kernel));
  }
  EXPECT_GE(kinds.size(), 9);
  for (const auto& [kind, kernel] : kinds) {
    const std::string binary = cuda::compile_kernels({kernel.source}, GetParam(), {}).at(0);
    EXPECT_NE(binary.find(kernel.entry), std::string::npos) << kind;
    cuda::require_fit(kernel, binary, target);
  }
}

TEST_P(CompilesAhead, AnInt8LayerWithZeroPoints) {
  if (const std::string why = why_no_compiler(GetParam()); !why.empty()) GTEST_SKIP() << why;
  constexpr std::int64_t kChannels = 32;
  Graph graph;
  Value* pictures = graph.add_input("x", {DataType::Int8, {1, kChannels, 20, 20}});
  Value* weights = graph.add_constant(Tensor(DataType::Int8, {kChannels, kChannels, 3, 3}));
  Value* ones = graph.add_constant(Tensor::from({kChannels}, std::vector(kChannels, 1.0F)));
  const ops::Conv conv{.window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
                       .weight_scales = 3,
                       .output_factors = 3,
                       .output_offsets = 3,
                       .pad_values = 3};
  graph.add_output("y", graph.add(conv, {pictures, weights, ones, ones}));
  const cuda::Target target = cuda::target_for(GetParam());
  const auto kernels = cuda::compile_ahead(std::move(graph), target, {.precision = target.fastest_precision()});
  EXPECT_FALSE(kernels.empty());
}

TEST(GpuTargets, AKernelThatDoesNotFitIsNamed) {
  for (const int architecture : {75, 120}) {
    if (const std::string why = why_no_compiler(architecture); !why.empty()) GTEST_SKIP() << why;
    const cuda::Target target = cuda::target_for(architecture);
    cuda::Kernel kernel{.entry = "hog",
                        .source =
                            "extern \"C\" __global__ void hog(int* x) {"
                            "__shared__ volatile int all[1000]; all[x[0]] = x[1]; x[2] = all[x[3]]; }",
                        .threads = 32,
                        .shared_bytes = target.shared_bytes_per_block - 4000};
    const std::string binary = cuda::Nvrtc::get(architecture).compile(kernel.source, architecture);
    cuda::require_fit(kernel, binary, target);
    ++kernel.shared_bytes;
    expect_error<DeviceError>([&] { cuda::require_fit(kernel, binary, target); },
                              {"hog", "sm_" + std::to_string(architecture), "shared memory"});
  }
}

TEST(GpuTargets, DefaultToTheFastestPrecision) {
  for (const int architecture : cuda::known_architectures()) {
    const bool slow_halves = architecture == 50 || architecture == 52 || architecture == 61;
    EXPECT_EQ(cuda::target_for(architecture).fastest_precision(), slow_halves ? DataType::Float32 : DataType::Float16);
  }
}

TEST(GpuTargets, NewerOnesAreGuessedAndOthersRefused) {
  const cuda::Target future = cuda::target_for(150);
  for (const int architecture : cuda::known_architectures())
    EXPECT_TRUE(architecture < 80 ||
                future.shared_bytes_per_block <= cuda::target_for(architecture).shared_bytes_per_block);
  for (const int architecture : {35, 88})
    expect_error<InputError>([&] { cuda::target_for(architecture); }, {std::to_string(architecture), "sm_87"});
  EXPECT_EQ(cuda::parse_architecture("sm_120"), 120);
  for (const char* name : {"", "87", "sm_", "sm_-1", "sm_87x", "sm_99999999999"})
    EXPECT_FALSE(cuda::parse_architecture(name)) << name;
}

TEST(GpuTargets, ALimitNeverRaisesOne) {
  const cuda::Target nano = cuda::Target{}.limited_to(53);
  EXPECT_EQ(nano.shared_bytes_per_block, 48 << 10);
  EXPECT_EQ(nano.multiprocessors, 132);
  EXPECT_FALSE(nano.tensor_cores);
  EXPECT_EQ(cuda::target_for(75).limited_to(72).shared_bytes_per_block, 64 << 10);
}

TEST(GpuTargets, AnNvrtcThatLacksOneSaysWhichHasIt) {
  if (const std::string why = cuda::survey().nvrtc_problem; !why.empty()) GTEST_SKIP() << why;
  const cuda::Nvrtc& nvrtc = cuda::Nvrtc::get();
  expect_error<DeviceError>([&] { nvrtc.require(990); }, {nvrtc.version(), "sm_990", "Install"});
  EXPECT_GE(nvrtc.closest_to(990), 75);
  EXPECT_NE(nvrtc.closest_to(99), 90);
  EXPECT_NE(cuda::nvrtc_advice(53, 0).find("12.9"), std::string::npos);
  EXPECT_NE(cuda::nvrtc_advice(53, 10).find("10.2"), std::string::npos);
}

}  // namespace
}  // namespace lobula::test
