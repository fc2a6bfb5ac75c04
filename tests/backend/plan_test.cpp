// What the back ends make of a whole network.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/small_network.h"
#include "graph/ops/letterbox.h"
#include "import/import.h"
#include "import/instantiate.h"
#include "passes/rebatch.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula {
namespace {

using ops::Function;
using test::kThreeByThree;
using test::SmallNetwork;

void expect_same_bits_in_a_batch(const Graph& graph, std::int64_t pictures) {
  Shape batch_shape = graph.inputs()[0].value->shape;
  batch_shape[0] = pictures;
  const Tensor batch = SmallNetwork(4).noise(batch_shape, 0.3F);
  const auto first = [](const Tensor& all) {
    Shape shape = all.shape();
    shape[0] = 1;
    const auto values = all.values<float>().first(element_count(shape));
    return Tensor::from(shape, std::vector(values.begin(), values.end()));
  };
  const auto backend = cuda::open_backend();
  const CompileOptions options{.precision = DataType::Float16};
  test::expect_close(first(test::run(*backend, rebatch(graph, pictures), {batch}, options)[0]),
                     test::run(*backend, graph, {first(batch)}, options)[0], 0);
}

TEST(CudaPlans, GiveAPictureTheSameBitsAtAnyBatch) {
  LOBULA_NEEDS_GPU();
  LOBULA_NEEDS_ZOO();
  expect_same_bits_in_a_batch(instantiate(import_network(test::zoo() / "onnx/yolo11n.onnx"), {{1, 3, 640, 640}}), 12);
}

TEST(CudaPlans, GiveAPooledStemTheSameBitsAtAnyBatch) {
  LOBULA_NEEDS_GPU();
  expect_same_bits_in_a_batch(test::pooled_stem(), 75);
}

void expect_same_bits_however_it_runs(const Graph& graph, const Tensor& input) {
  const auto backend = cuda::open_backend();
  for (const DataType precision : {DataType::Float16, DataType::Float32}) {
    std::vector<Tensor> plain;
    for (int switches = 0; switches < 16; ++switches) {
      const std::vector<Tensor> outputs = test::run(*backend, graph, {input},
                                                    {.precision = precision,
                                                     .reuse_buffers = (switches & 1) != 0,
                                                     .parallel_branches = (switches & 2) != 0,
                                                     .dependent_launch = (switches & 4) != 0,
                                                     .poison_memory = (switches & 8) != 0});
      if (switches == 0) plain = outputs;
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_TRUE(std::ranges::all_of(outputs[i].values<float>(), [](float x) { return std::isfinite(x); }));
        EXPECT_TRUE(std::ranges::equal(outputs[i].bytes(), plain[i].bytes())) << "switches " << switches;
      }
    }
  }
}

TEST(CudaPlans, OfASmallNetworkGiveTheSameBitsHoweverTheyRun) {
  LOBULA_NEEDS_GPU();
  SmallNetwork network(96);
  expect_same_bits_however_it_runs(network.graph, network.noise({2, 3, 96, 96}));
}

TEST(CudaPlans, OfYolo11nGiveTheSameBitsHoweverTheyRun) {
  LOBULA_NEEDS_GPU();
  LOBULA_NEEDS_ZOO();
  const Graph graph = instantiate(import_network(test::zoo() / "onnx/yolo11n.onnx"), {{1, 3, 640, 640}});
  expect_same_bits_however_it_runs(graph, SmallNetwork(4).noise({1, 3, 640, 640}, 0.3F));
}

TEST(CudaPlans, KeepTheirResultsAndTheirTuning) {
  LOBULA_NEEDS_GPU();
  SmallNetwork network(64);
  const Tensor input = network.noise({2, 3, 64, 64});
  const auto backend = cuda::open_backend();
  const std::vector<Tensor> exact = test::run(*backend, network.graph, {input}, {});
  const std::vector<Tensor> tuned =
      test::run(*backend, network.graph, {input}, {.precision = DataType::Float16, .tune = true});
  const auto never_tunes = [](std::string_view task, std::size_t, std::size_t) { EXPECT_NE(task, "tuning"); };
  const std::vector<Tensor> again = test::run(*backend, network.graph, {input},
                                              {.precision = DataType::Float16, .tune = true, .progress = never_tunes});
  for (std::size_t i = 0; i < exact.size(); ++i) {
    test::expect_close(tuned[i], exact[i], 2e-2);
    EXPECT_TRUE(std::ranges::equal(again[i].bytes(), tuned[i].bytes()));
  }
}

TEST(CpuPlans, ChainThinLayersAndGiveTheSameBitsOnAnyThreads) {
  SmallNetwork source(4);
  Graph graph;
  Value* x = graph.add_input("images", {DataType::Float32, {1, 3, 120, 100}});
  const auto layer = [&](std::int64_t filters, const ops::Window& window, std::int64_t groups) {
    const Tensor weights = source.noise({filters, x->shape[1] / groups, window.size[0], window.size[1]}, 0.3F);
    x = graph.add(ops::Conv{window, groups},
                  {x, graph.add_constant(weights), graph.add_constant(source.noise({filters}))});
    x = apply(graph, Function::Relu, {x});
  };
  layer(16, kThreeByThree, 1);
  layer(16, kThreeByThree, 16);
  layer(40, {}, 1);
  layer(40, kThreeByThree, 40);
  graph.add_output("maps", x);

  const auto links_of_the_first_step = [&](int threads) {
    const auto plan = cpu::open_backend(threads)->compile(graph.clone(), {});
    return 1 + std::ranges::count(plan->new_execution()->profile()[0].kernel, '+');
  };
  EXPECT_EQ(links_of_the_first_step(1), 4);
  EXPECT_EQ(links_of_the_first_step(2), 4);
  EXPECT_EQ(links_of_the_first_step(16), 1);
  const Tensor input = source.noise({1, 3, 120, 100});
  const Tensor apart = test::run(*cpu::open_backend(16), graph, {input}, {})[0];
  for (const int threads : {1, 2, 3})
    test::expect_close(test::run(*cpu::open_backend(threads), graph, {input}, {.poison_memory = true})[0], apart, 0);
}

class Letterboxes : public testing::TestWithParam<test::BackendCase> {};
LOBULA_ON_EVERY_BACKEND(Letterboxes);

TEST_P(Letterboxes, EqualTheReferenceBitForBit) {
  if (GetParam().is_gpu) LOBULA_NEEDS_GPU();
  std::vector<std::uint8_t> pixels(400 * 300);
  std::ranges::generate(pixels, [random = std::minstd_rand()]() mutable { return random() >> 8; });
  // Shrunk, enlarged grey, one pixel, and blank.
  std::array frames{ops::Frame{0, 131, 297, 400, 3, {2, 1, 0}, 9, 0, 19, 43},
                    ops::Frame{0, 7, 5, 11, 1, {0, 0, 0}, 0, 3, 37, 27},
                    ops::Frame{0, 1, 1, 3, 3, {0, 1, 2}, 0, 0, 37, 43}, ops::Frame{}};
  const auto table = [&](std::uint64_t address) {
    for (ops::Frame& frame : frames) frame.pixels = address;
    Tensor tensor(DataType::UInt8, {std::ssize(frames), sizeof(ops::Frame)});
    std::memcpy(tensor.bytes().data(), frames.data(), sizeof frames);
    return tensor;
  };
  const ops::Letterbox op{.width = 37, .height = 43, .bgr = true, .mean = {1, 2, 3}, .scale = {0.5, 1, -2}};
  const std::array on_the_host{table(reinterpret_cast<std::uint64_t>(pixels.data()))};
  std::array expected{Tensor(DataType::Float32, {std::ssize(frames), 3, op.height, op.width})};
  op.evaluate(on_the_host, expected);

  Graph graph;
  graph.add_output("pictures", graph.add(op, {graph.add_input("frames", {DataType::UInt8, on_the_host[0].shape()})}));
  const auto execution = GetParam()
                             .open()
                             ->compile(std::move(graph), {.precision = GetParam().precision, .poison_memory = true})
                             ->new_execution();
  execution->set_input(0, table(execution->stage(0, std::as_bytes(std::span(pixels)))));
  execution->run();
  test::expect_close(execution->output(0), expected[0], 0);
}

}  // namespace
}  // namespace lobula
