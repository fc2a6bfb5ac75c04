// What the passes and the back ends make of a whole network.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/cuda/schedule.h"
#include "backend/work.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/map.h"
#include "graph/ops/pool.h"
#include "import/import.h"
#include "import/instantiate.h"
#include "passes/precision/layers.h"
#include "passes/rebatch.h"
#include "passes/view_algebra.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula {
namespace {

using ops::Function;

constexpr ops::Window kThreeByThree{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};

/// A YOLO in small: a split, a residual, a pyramid of pools, upsampling, and two branches.
class SmallNetwork {
 public:
  explicit SmallNetwork(std::int64_t side) {
    Value* x = graph.add_input("images", {DataType::Float32, {2, 3, side, side}});
    Value* both = layer(layer(x, 16, kThreeByThree), 32);
    Value* second = slice(graph, both, 1, 16, 16);
    Value* inner = apply(graph, Function::Add, {second, layer(second, 16, kThreeByThree)});
    Value* fine = layer(concat(graph, {slice(graph, both, 1, 0, 16), second, inner}, 1), 32);

    Values levels{layer(fine, 32, {{4, 4}, {4, 4}})};
    for (int i = 0; i < 3; ++i)
      levels.push_back(graph.add(ops::Pool{ops::Pool::Kind::Max, kThreeByThree}, {levels.back()}));
    Value* coarse = layer(concat(graph, levels, 1), 48);
    Value* spread =
        expand(graph, reshape(graph, coarse, {2, 48, side / 4, 1, side / 4, 1}), {2, 48, side / 4, 4, side / 4, 4});
    graph.add_output("fine", layer(concat(graph, {reshape(graph, spread, {2, 48, side, side}), fine}, 1), 24));
    graph.add_output("coarse", layer(layer(coarse, 32, kThreeByThree), 8));
  }

  Tensor noise(const Shape& shape, float deviation = 1) {
    Tensor tensor(DataType::Float32, shape);
    std::ranges::generate(tensor.values<float>(),
                          [&] { return std::normal_distribution<float>(0, deviation)(random_); });
    return tensor;
  }

  Graph graph;

 private:
  Value* layer(Value* x, std::int64_t filters, const ops::Window& window = {}) {
    const Shape shape{filters, x->shape[1], window.size[0], window.size[1]};
    const float deviation =
        std::sqrt(2.0F / static_cast<float>(element_count(shape) / filters));  // NOLINT(bugprone-integer-division)
    Value* sums = graph.add(ops::Conv{window},
                            {x, graph.add_constant(noise(shape, deviation)), graph.add_constant(noise({filters}))});
    return apply(graph, Function::Mul, {sums, apply(graph, Function::Sigmoid, {sums})});
  }

  std::mt19937 random_{1};
};

cuda::Schedule small_schedule(CompileOptions options = {}) {
  options.precision = DataType::Float16;
  return cuda::schedule(SmallNetwork(32).graph, {}, options);
}

TEST(Schedule, CopiesNothingButTheOutputs) {
  const Program program = small_schedule().program;
  const auto maps = std::ranges::count_if(program.steps, [](const Step& step) { return step.op.is<ops::Map>(); });
  EXPECT_EQ(maps, 2) << to_string(program);
}

TEST(Schedule, ChainsWhatHasOneReaderAndKeepsAPyramidsLevels) {
  const Program program = small_schedule({.tactic_seed = 1}).program;
  std::vector<std::pair<std::size_t, std::size_t>> links_and_outputs;
  for (const Step& step : program.steps)
    if (!step.links.empty()) links_and_outputs.emplace_back(step.links.size(), step.outputs.size());
  EXPECT_EQ(links_and_outputs, (decltype(links_and_outputs){{3, 3}, {2, 1}})) << to_string(program);
}

TEST(Schedule, SharesMemoryOnlyAlongDependencies) {
  const auto [program, dependencies] = small_schedule();
  const std::size_t count = program.steps.size();
  std::vector follows(count, std::vector<bool>(count));
  for (std::size_t step = 0; step < count; ++step)
    for (const int parent : dependencies[step])
      for (int earlier = 0; earlier <= parent; ++earlier)
        if (earlier == parent || follows[parent][earlier]) follows[step][earlier] = true;

  const auto collide = [&, &program = program](const View& a, const View& b) {
    const Buffer& first = program.buffers[a.buffer];
    const Buffer& second = program.buffers[b.buffer];
    if (a.buffer == b.buffer || first.constant || second.constant) return may_overlap(a, b);
    return first.arena_offset < second.arena_offset + second.bytes &&
           second.arena_offset < first.arena_offset + first.bytes;
  };
  int independent_pairs = 0;
  for (std::size_t a = 0; a < count; ++a)
    for (std::size_t b = 0; b < count; ++b) {
      if (a == b || follows[a][b] || follows[b][a]) continue;
      ++independent_pairs;
      for (const View& written : program.steps[a].outputs)
        for (const auto* views : {&program.steps[b].inputs, &program.steps[b].outputs})
          for (const View& used : *views) EXPECT_FALSE(collide(written, used)) << "steps " << a << " and " << b;
    }
  EXPECT_GT(independent_pairs, 0);
  EXPECT_LT(program.arena_bytes, small_schedule({.reuse_buffers = false}).program.arena_bytes);
}

TEST(Schedule, LeavesPixelsExactAndTheirScaleInTheWeights) {
  Graph graph;
  Value* pictures = graph.add(ops::Letterbox{.width = 8, .height = 8, .scale = {1.0F / 255, -3, 1}},
                              {graph.add_input("frames", {DataType::UInt8, {1, sizeof(ops::Frame)}})});
  Value* weights = graph.add_constant(Tensor::from({1, 3, 1, 1}, std::vector<float>{255, 8, 5}));
  graph.add_output("sums",
                   graph.add(ops::Conv{}, {pictures, weights, graph.add_constant(Tensor(DataType::Float32, {1}))}));
  const Program program = cuda::schedule(std::move(graph), {}, {.precision = DataType::Float16}).program;
  EXPECT_EQ(program.steps[0].op.as<ops::Letterbox>()->scale, (std::array{1.0F / 256, 4.0F, 1.0F}));
  test::expect_close(program.constant(program.steps[1].inputs[1]),
                     Tensor::from({1, 3, 1, 1}, std::vector<float>{256, -6, 5}), 1e-6);
}

TEST(Schedule, RoundsTapsToHalvesWhoseErrorsCancel) {
  const Tensor exact = SmallNetwork(4).noise({32, 32, 3, 3});
  const Tensor rounded = rounded_to_halves(exact);
  double cancelled = 0;
  double plain = 0;
  for (std::size_t first = 0; first < exact.values<float>().size(); first += 9) {
    std::array<double, 2> sums{};
    for (std::size_t i = first; i < first + 9; ++i) {
      const float weight = exact.values<float>()[i];
      const float half = rounded.values<float>()[i];
      ASSERT_EQ(static_cast<float>(Half(half)), half);
      ASSERT_LE(std::abs(Half(half).bits - Half(weight).bits), 1);
      sums[0] += half - weight;
      sums[1] += static_cast<float>(Half(weight)) - weight;
    }
    cancelled += sums[0] * sums[0];
    plain += sums[1] * sums[1];
  }
  EXPECT_LT(cancelled, plain / 4);
  test::expect_close(rounded_to_halves(rounded), rounded, 0);
}

TEST(StepWork, LeavesOutThePixelsThatAStrideSkips) {
  const auto floats = [](const Shape& shape) { return View{.shape = shape, .strides = Shape(shape.size(), 1)}; };
  const Step step{.op = ops::Conv{{{1, 1}, {2, 2}}},
                  .inputs = {floats({1, 8, 6, 6}), floats({5, 8, 1, 1}), floats({5})},
                  .outputs = {floats({1, 5, 3, 3})}};
  EXPECT_EQ(work_of(step).bytes, 4 * (8 * 3 * 3 + 5 * 8 + 5 + 5 * 3 * 3));
}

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
  SmallNetwork seeded(4);
  Graph graph;
  Value* sums = graph.add(ops::Conv{{{7, 7}, {2, 2}, {1, 1}, {3, 3}, {3, 3}}},
                          {graph.add_input("images", {DataType::Float32, {1, 3, 224, 224}}),
                           graph.add_constant(seeded.noise({64, 3, 7, 7})), graph.add_constant(seeded.noise({64}))});
  graph.add_output("pooled",
                   graph.add(ops::Pool{ops::Pool::Kind::Max, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}}, {sums}));
  expect_same_bits_in_a_batch(graph, 75);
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
