// The steps that the passes make of a whole network for a GPU. None of this needs one.
#include "backend/cuda/schedule.h"

#include "backend/small_network.h"
#include "backend/work.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/map.h"
#include "passes/precision/layers.h"
#include "passes/rebatch.h"
#include "passes/view_algebra.h"
#include "support/backends.h"

namespace lobula {
namespace {

using test::SmallNetwork;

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

TEST(Schedule, GivesAPooledStemToTheBandsAtAnyBatch) {
  const cuda::Target hopper = cuda::target_for(90);
  for (const std::int64_t batch : {1, 256}) {
    const Program program =
        cuda::schedule(rebatch(test::pooled_stem(), batch), hopper, {.precision = DataType::Float16}).program;
    EXPECT_TRUE(cuda::choose_kernels(program, hopper, 0).at(0).tactic.starts_with("wgmma bands"));
  }
}

}  // namespace
}  // namespace lobula
