#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"

namespace lobula::test {

constexpr ops::Window kThreeByThree{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};

/// A YOLO in small: a split, a residual, a pyramid of pools, upsampling, and two branches.
class SmallNetwork {
 public:
  explicit SmallNetwork(std::int64_t side) {
    Value* x = graph.add_input("images", {DataType::Float32, {2, 3, side, side}});
    Value* both = layer(layer(x, 16, kThreeByThree), 32);
    Value* second = slice(graph, both, 1, 16, 16);
    Value* inner = apply(graph, ops::Function::Add, {second, layer(second, 16, kThreeByThree)});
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
    return apply(graph, ops::Function::Mul, {sums, apply(graph, ops::Function::Sigmoid, {sums})});
  }

  std::mt19937 random_{1};
};

/// ResNet's first convolution and pool.
inline Graph pooled_stem() {
  SmallNetwork seeded(4);
  Graph graph;
  Value* sums = graph.add(ops::Conv{{{7, 7}, {2, 2}, {1, 1}, {3, 3}, {3, 3}}},
                          {graph.add_input("images", {DataType::Float32, {1, 3, 224, 224}}),
                           graph.add_constant(seeded.noise({64, 3, 7, 7})), graph.add_constant(seeded.noise({64}))});
  graph.add_output("pooled",
                   graph.add(ops::Pool{ops::Pool::Kind::Max, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}}, {sums}));
  return graph;
}

}  // namespace lobula::test
