#include "backend/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <unordered_map>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/reductions.h"

namespace lobula::test {
namespace {

using enum ops::Function;
using ops::Window;

constexpr std::int64_t kMostElements = 100'000;  // Of a value that another block reads.
constexpr float kLargestValue = 8;

Window centred(std::int64_t side, std::int64_t stride = 1) {
  return {{side, side}, {stride, stride}, {1, 1}, {side / 2, side / 2}, {side / 2, side / 2}};
}

/// Each block takes a value of four axes, and gives one.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  RandomGraph run(int fewest_blocks, int most_blocks) && {
    using Self = Generator;
    constexpr std::array kBlocks{&Self::layer,      &Self::layer,     &Self::layer,
                                 &Self::layer,      &Self::separable, &Self::bottleneck,
                                 &Self::pool,       &Self::pyramid,   &Self::activation,
                                 &Self::combine,    &Self::join,      &Self::split_and_join,
                                 &Self::upsample,   &Self::excite,    &Self::cut,
                                 &Self::permute,    &Self::regroup,   &Self::shuffle_channels,
                                 &Self::resample,   &Self::gather,    &Self::along_axis,
                                 &Self::along_axis, &Self::long_rows, &Self::distribution,
                                 &Self::attention,  &Self::linear,    &Self::product};
    const std::int64_t channels = chance(0.3) ? pick({1, 3, 3, 4}) : width();
    const std::int64_t side = channels <= 4 ? 48 : 20;
    made_.push_back(input({pick({1, 1, 2, 3}), channels, between(1, side), between(1, side)}));
    for (const std::int64_t blocks = between(fewest_blocks, most_blocks); std::ssize(made_) <= blocks;) {
      graph_.name_new_nodes(kRandomNodeName + std::to_string(made_.size()));
      Value* x = chance(0.7) ? made_.back() : pick(made_);
      Value* y = x->shape[1] <= 4 && chance(0.2) ? pooled_stem(x) : (this->*kBlocks.at(below(kBlocks.size())))(x);
      if (y != x && element_count(y->shape) <= kMostElements) made_.push_back(bounded(y));
    }
    for (auto value = made_.rbegin(); value + 1 != made_.rend(); ++value)
      if (!is_needed(*value) || chance(0.1)) graph_.add_output("y" + std::to_string(graph_.outputs().size()), *value);
    graph_.prune();
    return {std::move(graph_), inputs_};
  }

 private:
  // Chance

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution<std::int64_t>(least, most)(random_);
  }
  std::int64_t below(std::int64_t count) { return between(0, count - 1); }
  bool chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  int any_axis() { return static_cast<int>(below(4)); }
  std::int64_t width() { return chance(0.7) ? pick({8, 16, 16, 24, 32, 32, 48, 64, 80, 128}) : between(1, 70); }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

  std::int64_t divisor_of(std::int64_t number) {
    std::vector<std::int64_t> divisors;
    for (std::int64_t divisor = 1; divisor <= number; ++divisor)
      if (number % divisor == 0) divisors.push_back(divisor);
    return pick(divisors);
  }

  /// One that fits the pictures, and never lies wholly in its padding.
  Window any_window(const Value* x) {
    if (chance(0.7)) return centred(pick({1, 1, 3, 3, 3, 5, 7}), pick({1, 1, 1, 2}));
    Window window;
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t size = window.size.at(axis) = between(1, 4);
      window.stride.at(axis) = between(1, 3);
      const std::int64_t dilation = window.dilation.at(axis) = x->shape[2 + axis] > 1 ? pick({1, 1, 2}) : 1;
      const std::int64_t reach = (size - 1) * dilation;
      const std::int64_t before = window.pad_before.at(axis) = between(0, reach);
      window.pad_after.at(axis) = std::max(between(0, reach), reach + 1 - x->shape[2 + axis] - before);
    }
    return window;
  }

  // Values

  /// Numbers that a half holds exactly.
  Tensor noise(const Shape& shape, double deviation = 1, double mean = 0) {
    Tensor tensor(DataType::Float32, shape);
    std::normal_distribution<float> normal(mean, deviation);
    for (float& value : tensor.values<float>()) value = static_cast<float>(Half(normal(random_)));
    return tensor;
  }
  Value* constant(const Shape& shape, double deviation = 1, double mean = 0) {
    return graph_.add_constant(noise(shape, deviation, mean));
  }
  Value* input(const Shape& shape) {
    Value* value = graph_.add_input("x" + std::to_string(inputs_.size()), {DataType::Float32, shape});
    results_[value] = inputs_.emplace_back(noise(shape));
    return value;
  }
  Value* map(ops::Function function, Values operands, float alpha = 0, float beta = 0) {
    const bool commutes = function == Add || function == Mul;
    if (commutes && chance(0.5)) std::swap(operands[0], operands[1]);
    return apply(graph_, function, std::move(operands), alpha, beta);
  }
  Value* times(Value* x, double factor) { return map(Mul, {x, scalar(graph_, factor)}); }

  Tensor result_of(const Value* value) {
    if (value->constant) return *value->constant;
    if (!results_.contains(value)) {
      std::vector<Tensor> operands;
      for (const Value* operand : value->producer->inputs) operands.push_back(result_of(operand));
      results_[value] = value->producer->op.evaluate(operands).at(0);
    }
    return results_.at(value);
  }

  Value* bounded(Value* x) {
    const Tensor result = result_of(x);
    float largest = 0;
    for (const float value : result.values<float>()) largest = std::max(largest, std::abs(value));
    return largest > kLargestValue ? times(x, std::exp2(-std::ceil(std::log2(largest / kLargestValue)))) : x;
  }

  bool is_needed(const Value* value) const {
    const std::vector<Node*> needed = graph_.nodes();
    return std::ranges::count(needed, value->producer) > 0;
  }

  /// Another value of this shape, except along `axis` if that is given.
  Value* peer_of(Value* x, std::optional<int> axis = {}) {
    Values fitting;
    for (Value* other : made_) {
      Shape shape = other->shape;
      if (axis) shape[*axis] = x->shape[*axis];
      if (shape == x->shape) fitting.push_back(other);
    }
    if (!fitting.empty() && chance(0.5)) return pick(fitting);
    if (chance(0.3)) return input(x->shape);
    return x->shape[1] > 128 ? activation(x) : activation(convolve(x, axis == 1 ? width() : x->shape[1]));
  }

  Value* convolve(Value* x, std::int64_t filters, const Window& window = {}, std::int64_t groups = 1) {
    const std::int64_t channels = x->shape[1] / groups;
    const double deviation = 1 / std::sqrt(channels * window.size[0] * window.size[1]);
    Value* weights = constant({filters, channels, window.size[0], window.size[1]}, deviation);
    return graph_.add(ops::Conv{window, groups}, {x, weights, constant({filters}, 0.5)});
  }

  // Blocks

  /// Also as exporters spell them out.
  Value* activation(Value* x) {
    switch (below(10)) {
      case 0:
      case 1: return map(Mul, {x, map(Sigmoid, {x})});
      case 2: return map(Mul, {x, map(HardSigmoid, {x}, pick({1.0F / 6, 0.2F}), 0.5F)});
      case 3: return map(Mul, {x, map(Tanh, {map(Softplus, {x})})});
      case 4: {
        Value* erf = map(Erf, {map(Div, {x, scalar(graph_, std::numbers::sqrt2_v<float>)})});
        Value* gate = map(Add, {erf, scalar(graph_, 1)});
        return chance(0.5) ? times(map(Mul, {x, gate}), 0.5) : map(Mul, {times(x, 0.5), gate});
      }
      case 5: return map(PRelu, {x, constant({x->shape[1], 1, 1}, 0.5)});
      case 6: return map(pick({LeakyRelu, Elu}), {x}, 0.125F);
      case 7: return map(Clip, {x}, -0.5F, 2);
      default: return map(pick({Relu, Relu, Relu, Sigmoid, Tanh, Softplus, Gelu, Abs, Neg, Sin}), {x});
    }
  }

  /// What may follow a convolution, in any order.
  Value* epilogue(Value* x) {
    for (std::int64_t steps = between(0, 3); steps > 0; --steps) {
      const Shape each{x->shape[1], 1, 1};
      switch (below(5)) {
        case 0: x = map(Add, {x, peer_of(x)}); break;
        case 1: x = map(pick({Mul, Div}), {x, constant(each, 0.1, 1)}); break;
        case 2: x = map(pick({Add, Sub}), {x, constant(each, 0.5)}); break;
        default: x = activation(x);
      }
    }
    return x;
  }

  Value* layer(Value* x) {
    const std::int64_t groups = chance(0.8) ? 1 : divisor_of(x->shape[1]);
    const Window window = any_window(x);
    return epilogue(convolve(x, groups * std::max<std::int64_t>(width() / groups, 1), window, groups));
  }

  Value* separable(Value* x) {
    if (chance(0.5)) x = activation(convolve(x, width()));
    x = activation(convolve(x, x->shape[1], any_window(x), x->shape[1]));
    return epilogue(convolve(x, width()));
  }

  Value* bottleneck(Value* x) {
    if (x->shape[1] > 128) return x;
    Value* y = activation(convolve(x, width(), centred(3)));
    if (chance(0.5)) y = activation(convolve(y, width()));
    y = convolve(y, x->shape[1], centred(pick({1, 3})));
    return chance(0.5) ? activation(map(Add, {x, y})) : map(Add, {x, activation(y)});
  }

  Value* pool(Value* x) {
    using enum ops::Pool::Kind;
    return graph_.add(ops::Pool{pick({Max, Max, Average, PaddedAverage}), any_window(x), chance(0.2)}, {x});
  }

  Value* pooled_stem(Value* x) {
    Value* y = convolve(x, chance(0.7) ? between(33, 64) : width(), centred(pick({3, 5, 7}), 2));
    y = chance(0.5) ? map(Relu, {y}) : activation(y);
    Window window = centred(3, 2);
    if (chance(0.5)) window.pad_before = {0, 0}, window.pad_after = {2, 2};
    return graph_.add(ops::Pool{ops::Pool::Kind::Max, window}, {y});
  }

  Value* pyramid(Value* x) {
    const ops::Pool maximum{ops::Pool::Kind::Max, centred(pick({3, 5}))};
    Values levels{x};
    for (std::int64_t left = between(1, 3); left > 0; --left) levels.push_back(graph_.add(maximum, {levels.back()}));
    return convolve(concat(graph_, levels, 1), width());
  }

  Value* combine(Value* x) {
    Shape shape = x->shape;
    for (std::int64_t& size : shape) size = chance(0.5) ? size : 1;
    shape.erase(shape.begin(), shape.begin() + any_axis());
    Value* other = chance(0.6) ? peer_of(x) : chance(0.5) ? constant(shape) : input(shape);
    if (chance(0.2)) return map(Mul, {x, map(Tanh, {other})});
    if (chance(0.2)) return map(Where, {map(Less, {x, other}), other, x});
    return map(pick({Add, Sub, Min, Max}), chance(0.5) ? Values{x, other} : Values{other, x});
  }

  Value* join(Value* x) {
    const int axis = chance(0.6) ? 1 : any_axis();
    Values parts{x};
    for (std::int64_t left = between(1, 2); left > 0; --left) parts.push_back(peer_of(x, axis));
    std::ranges::shuffle(parts, random_);
    return concat(graph_, parts, axis);
  }

  Value* split_and_join(Value* x) {
    const std::int64_t first = width();
    const std::int64_t second = width();
    Value* both = activation(convolve(x, first + second));
    Values parts{slice(graph_, both, 1, 0, first), slice(graph_, both, 1, first, second)};
    parts.push_back(chance(0.5) ? bottleneck(parts[1]) : activation(parts[1]));
    if (chance(0.3)) parts.erase(parts.begin() + below(2));
    return activation(convolve(concat(graph_, parts, 1), width()));
  }

  Value* upsample(Value* x) {
    const Shape from = x->shape;
    const std::int64_t repeat = pick({2, 2, 3});
    if (element_count(from) * repeat * repeat > kMostElements) return x;
    Value* single = reshape(graph_, x, {from[0], from[1], from[2], 1, from[3], 1});
    Value* repeated = expand(graph_, single, {from[0], from[1], from[2], repeat, from[3], repeat});
    Value* fine = reshape(graph_, repeated, {from[0], from[1], from[2] * repeat, from[3] * repeat});
    if (chance(0.2)) return fine;
    Value* other = input({from[0], width(), fine->shape[2], fine->shape[3]});
    if (chance(0.3) && from[1] <= 128) return map(Add, {convolve(other, from[1], centred(pick({1, 3}))), fine});
    return epilogue(convolve(concat(graph_, chance(0.5) ? Values{fine, other} : Values{other, fine}, 1), width()));
  }

  Value* excite(Value* x) {
    Value* means = graph_.add(ops::Reduce{ops::Reduce::Kind::Mean, 2},
                              {reshape(graph_, x, {x->shape[0], x->shape[1], x->shape[2] * x->shape[3], 1})});
    return map(Mul, {x, map(Sigmoid, {convolve(activation(convolve(means, width())), x->shape[1])})});
  }

  Value* cut(Value* x) {
    const int axis = any_axis();
    const std::int64_t step = pick({1, 1, 1, 2, -1, -3});
    const std::int64_t start = below(x->shape[axis]);
    const std::int64_t most = (step > 0 ? x->shape[axis] - 1 - start : start) / std::abs(step) + 1;
    return slice(graph_, x, axis, start, chance(0.5) ? most : between(1, most), step);
  }

  Value* permute(Value* x) {
    std::vector<int> order{0, 1, 2, 3};
    std::ranges::shuffle(order, random_);
    return transpose(graph_, x, order);
  }

  /// Deals the elements of two neighbouring axes out anew.
  Value* regroup(Value* x) {
    Shape shape = x->shape;
    const std::int64_t axis = below(3);
    const std::int64_t both = shape[axis] * shape[axis + 1];
    shape[axis] = divisor_of(both);
    shape[axis + 1] = both / shape[axis];
    return reshape(graph_, x, shape);
  }

  Value* shuffle_channels(Value* x) {
    const Shape& shape = x->shape;
    const std::int64_t groups = divisor_of(shape[1]);
    Value* grouped = reshape(graph_, x, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
    return reshape(graph_, transpose(graph_, grouped, {0, 2, 1, 3, 4}), shape);
  }

  Value* resample(Value* x) {
    const int axis = any_axis();
    Tensor positions(DataType::Int32, {between(1, x->shape[axis] + 3), pick({1, 2, 4})});
    std::ranges::generate(positions.values<std::int32_t>(), [&] { return below(x->shape[axis]); });
    return graph_.add(ops::Resample{axis}, {x, graph_.add_constant(positions), constant(positions.shape(), 0.5)});
  }

  Value* gather(Value* x) {
    const int axis = any_axis();
    Shape shape = x->shape;
    shape[axis] = between(1, shape[axis] + 3);
    Tensor indices(DataType::Int64, shape);
    std::ranges::generate(indices.values<std::int64_t>(), [&] { return between(-x->shape[axis], x->shape[axis] - 1); });
    return graph_.add(ops::Gather{axis}, {x, graph_.add_constant(indices)});
  }

  Value* work_along(Value* x, int axis) {
    using Kind = ops::Reduce::Kind;
    constexpr float kEpsilon = 0.25F;  // Large, or a row of nearly equal numbers would magnify their rounding.
    Shape row(4, 1);
    row[axis] = x->shape[axis];
    switch (below(4)) {
      case 0: return graph_.add(ops::Softmax{axis}, {x});
      case 1: return graph_.add(ops::Normalize{axis, kEpsilon}, {x, constant(row, 0.1, 1), constant(row, 0.5)});
      case 2: return graph_.add(ops::Reduce{Kind::Sum, axis}, {times(x, 1.0 / x->shape[axis])});
      default: {
        Value* reduced = graph_.add(ops::Reduce{pick({Kind::Mean, Kind::Max, Kind::Min}), axis}, {x});
        return chance(0.7) ? map(Sub, {x, reduced}) : reduced;
      }
    }
  }

  Value* along_axis(Value* x) { return work_along(x, any_axis()); }

  Value* long_rows(Value* x) {
    Value* y = work_along(reshape(graph_, x, {x->shape[0], 1, 1, element_count(x->shape) / x->shape[0]}), 3);
    return element_count(y->shape) == element_count(x->shape) ? reshape(graph_, y, x->shape) : y;
  }

  /// As a detector turns bins into distances.
  Value* distribution(Value* x) {
    const std::int64_t bins = pick({4, 7, 16});
    const Shape& shape = x->shape;
    Value* logits = reshape(graph_, convolve(x, 4 * bins), {shape[0], 4, bins, shape[2] * shape[3]});
    Value* shares = graph_.add(ops::Softmax{1}, {transpose(graph_, logits, {0, 2, 1, 3})});
    Value* weights = constant({1, bins, 1, 1});
    if (chance(0.5)) return graph_.add(ops::Reduce{ops::Reduce::Kind::Sum, 1}, {map(Mul, {shares, weights})});
    return graph_.add(ops::Conv{}, {shares, weights, graph_.add_constant(Tensor(DataType::Float32, {1}))});
  }

  Value* attention(Value* x) {
    const Shape& shape = x->shape;
    const std::int64_t tokens = shape[2] * shape[3];
    if (shape[0] * tokens * tokens > 2 * kMostElements) return x;
    const std::int64_t heads = between(1, 3);
    const std::int64_t depth = pick({32, 32, 64, 12});
    Value* all = reshape(graph_, map(Tanh, {convolve(x, heads * 3 * depth)}), {shape[0], heads, 3 * depth, tokens});
    const auto part = [&](int number) { return slice(graph_, all, 2, number * depth, depth); };
    Value* scores = times(graph_.add(ops::MatMul{}, {swap_last_axes(graph_, part(0)), part(1)}), 2 / std::sqrt(depth));
    Value* shares = graph_.add(ops::Softmax{3}, {scores});
    Value* mixed = chance(0.5)
                       ? graph_.add(ops::MatMul{}, {part(2), swap_last_axes(graph_, shares)})
                       : swap_last_axes(graph_, graph_.add(ops::MatMul{}, {shares, swap_last_axes(graph_, part(2))}));
    return reshape(graph_, mixed, {shape[0], heads * depth, shape[2], shape[3]});
  }

  Value* linear(Value* x) {
    if (chance(0.5)) x = transpose(graph_, x, {0, 2, 3, 1});
    if (element_count(x->shape) / x->shape[3] > kMostElements / 32) return x;
    Value* y = graph_.add(ops::MatMul{}, {x, constant({1, 1, x->shape[3], width()}, 1 / std::sqrt(x->shape[3]))});
    if (chance(0.7)) y = map(Add, {y, constant({y->shape[3]}, 0.5)});
    return chance(0.7) ? activation(y) : y;
  }

  Value* product(Value* x) {
    const Shape& shape = x->shape;
    Value* other = input({chance(0.5) ? shape[0] : 1, chance(0.5) ? shape[1] : 1, shape[3], between(1, 20)});
    return times(graph_.add(ops::MatMul{}, {x, other}), 1 / std::sqrt(shape[3]));
  }

  std::mt19937 random_;
  Graph graph_;
  std::vector<Tensor> inputs_;
  Values made_;  ///< The first input, then each block's result.
  std::unordered_map<const Value*, Tensor> results_;
};

}  // namespace

RandomGraph random_graph(unsigned seed, int fewest_blocks, int most_blocks) {
  return Generator(seed).run(fewest_blocks, most_blocks);
}

}  // namespace lobula::test
