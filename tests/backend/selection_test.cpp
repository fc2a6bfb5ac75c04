// Suppression, ranking and sampling on every back end.
#include "graph/ops/selection.h"

#include <cmath>
#include <limits>

#include "graph/build.h"
#include "graph/ops/gather.h"
#include "graph/ops/sampling.h"
#include "graph/suppress.h"
#include "support/backends.h"

namespace lobula {
namespace {

using Overlap = ops::Nms::Overlap;

class Selection : public test::GraphTest {
 protected:
  float pick(int choices) { return static_cast<float>(random() % choices); }

  /// Whole numbers from `lowest`, so that ties are common.
  Tensor coarse(const Shape& shape, int choices, float lowest = 0) {
    Tensor tensor(DataType::Float32, shape);
    for (float& value : tensor.values<float>()) value = lowest + pick(choices);
    return tensor;
  }

  /// Rows of three classes with scores from 0 to 999, an angle and one more field. Some are empty or inside out.
  Value* candidates(std::int64_t pictures, std::int64_t count, int field) {
    Tensor rows(DataType::Float32, {pictures, count, 8});
    for (std::size_t at = 0; at < rows.size(); at += 8) {
      const float x = pick(field);
      const float y = pick(field);
      std::ranges::copy(
          std::array{x, y, x + pick(44) - 4, y + pick(44) - 4, pick(1000), pick(3), pick(64) / 16, pick(99)},
          &rows.values<float>()[at]);
    }
    return input(rows);
  }

  Value* thresholds(const std::vector<float>& pairs) {
    return input(Tensor::from<float>({std::ssize(pairs) / 2, 2}, pairs));
  }
  void check(const Values& more) { outputs.insert(outputs.end(), more.begin(), more.end()); }

  Values outputs;
};
LOBULA_ON_EVERY_BACKEND(Selection);

TEST_P(Selection, NmsByEachUprightMeasure) {
  const Values inputs{candidates(4, 1500, 150), thresholds({100, 0.5, 500, 0, 990, -0.25, 0, 0.25})};
  check(graph.add_node(ops::Nms{.capacity = 1200, .inclusive_score = true, .inclusive_overlap = true}, inputs));
  check(graph.add_node(
      ops::Nms{.overlap = Overlap::OverSmaller, .across_classes = true, .box_margin = 1, .intersection_margin = 1},
      inputs));
  check(graph.add_node(ops::Nms{.entrants = 1100, .overlap = Overlap::DistanceIou}, inputs));
  check(graph.add_node(ops::Nms{.capacity = 1300, .overlap = Overlap::None}, inputs));
  expect_matches_reference(outputs);
}

TEST_P(Selection, NmsOfTurnedBoxes) {
  const Values inputs{candidates(2, 2500, 300), thresholds({-1, 0.37F, 900, 0.11F})};
  for (const bool greedy : {true, false})
    check(graph.add_node(ops::Nms{.capacity = 2000, .overlap = Overlap::ProbIou, .greedy = greedy}, inputs));
  expect_matches_reference(outputs);
}

TEST_P(Selection, NmsOfPairsAndOfEachClass) {
  Value* boxes = slice(graph, candidates(2, 5300, 100), 2, 0, 4);
  Value* scores = without_class(graph, swap_last_axes(graph, input(coarse({2, 7, 5300}, 2000))), 1);
  Value* limits = thresholds({1990, 0.5, 1000, 0.1F});
  check(suppress_pairs(graph, {.capacity = 900, .entrants = 5000}, boxes, scores, limits));
  check(suppress_each_class(graph, {.capacity = 50, .entrants = 100}, boxes, scores, limits));
  expect_matches_reference(outputs);
}

TEST_P(Selection, NmsKeepsOneOfTwoLargeBoxesInTheLastClassAndPicture) {
  Tensor rows(DataType::Float32, {8, 2, 6});
  std::ranges::copy(std::array{300.F, 300.F, 600.F, 600.F, 0.9F, 79.F, 301.F, 300.F, 601.F, 600.F, 0.8F, 79.F},
                    rows.values<float>().last(12).begin());
  const Tensor limits = Tensor::from<float>({1, 2}, {0.25, 0.7F});
  const Values constants{graph.add_constant(rows), expand(graph, graph.add_constant(limits), {8, 2})};
  EXPECT_EQ(graph.add_node(ops::Nms{2}, constants)[1]->constant.value().values<std::int32_t>().back(), 1);
  expect_matches_reference(graph.add_node(ops::Nms{2}, {input(rows), constants[1]}));
}

TEST_P(Selection, TopK) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Value* odd = input(Tensor::from<float>({1, 7}, {0, -kInfinity, std::nanf(""), -0.F, kInfinity, 1, 0}));
  check(graph.add_node(ops::TopK{7, false}, {odd}));
  check(graph.add_node(ops::TopK{300}, {swap_last_axes(graph, input({24000, 2}))}));
  check(graph.add_node(ops::TopK{2100}, {input(coarse({3, 3000}, 2))}));
  expect_matches_reference(outputs);
}

TEST_P(Selection, FindingAndInverting) {
  for (const Shape& shape : {Shape{5, 3}, Shape{2, 40001}})
    check(graph.add_node(ops::FindTrue{}, {input(coarse(shape, 3).cast(DataType::Bool))}));
  Value* indices = input(coarse({2, 9000}, 20000, -10000).cast(DataType::Int64));
  check({graph.add(ops::InvertIndices{9000}, {indices}), graph.add(ops::InvertIndices{5}, {indices}),
         graph.add(ops::Gather{1}, {outputs[2], indices}),
         graph.add(ops::Gather{1}, {input(coarse({2, 70}, 2).cast(DataType::Bool)), indices})});
  expect_matches_reference(outputs);
}

TEST_P(Selection, Sampling) {
  Value* pictures = transpose(graph, input({2, 9, 13, 5}), {0, 3, 1, 2});
  Tensor points = noise({2, 30, 11, 2}, 8);
  std::ranges::copy(std::array{12.F, 8.F, -1.F, 0.F, 1e30F, 2.F, std::nanf(""), 1.F}, points.values<float>().begin());
  const Values regions{pictures, input(noise({17, 4}, 8)), input(coarse({17}, 4, -1).cast(DataType::Int64))};
  expect_matches_reference(
      {graph.add(ops::Sample{}, {pictures, input(points)}), graph.add(ops::RoiAlign{.height = 3, .width = 2}, regions),
       graph.add(ops::RoiAlign{.height = 2, .width = 4, .samples = 2, .maximum = true, .at_least_a_pixel = true},
                 regions)});
}

}  // namespace
}  // namespace lobula
