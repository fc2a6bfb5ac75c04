// What the passes make of a table of layers' precisions.
#include <map>
#include <set>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/reference/backend.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "passes/lower.h"
#include "passes/precision/layers.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula {
namespace {

using ops::Function;

ops::Window square(std::int64_t size, std::int64_t stride = 1) {
  return {{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
}

/// The length of the difference, in lengths of `expected`.
double relative_error(const Tensor& actual, const Tensor& expected) {
  double difference = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual.values<float>()[i] - expected.values<float>()[i], 2);
    length += std::pow(expected.values<float>()[i], 2);
  }
  return std::sqrt(difference / length);
}

class Quantise : public testing::Test {
 protected:
  Tensor noise(const Shape& shape, float deviation) {
    Tensor tensor(DataType::Float32, shape);
    for (float& value : tensor.values<float>()) value = std::normal_distribution<float>(0, deviation)(random_);
    return tensor;
  }

  /// The peak of each channel, with another margin for each, so that a scale in the wrong place shows.
  Ranges ranges(Value* x) {
    graph.add_output("peaks", x);
    const Tensor values = exact();
    graph.take_outputs();
    Ranges all(x->shape[1]);
    for (std::size_t i = 0; i < values.size(); ++i) {
      float& range = all[i / (x->shape[2] * x->shape[3]) % all.size()];
      range = std::max(range, std::abs(values.values<float>()[i]));
    }
    for (float& range : all) range *= std::uniform_real_distribution(1.0F, 2.0F)(random_);
    return all;
  }

  Value* conv(const std::string& name, Value* x, std::int64_t filters, ops::Window window = {}, std::int64_t groups = 1,
              float gain = 1.5F) {
    const Shape shape{filters, x->shape[1] / groups, window.size[0], window.size[1]};
    const auto deviation = static_cast<float>(gain / std::sqrt(shape[1] * shape[2] * shape[3]));
    layers->int8[name] = {ranges(x)};
    graph.name_new_nodes(name);
    Value* sums = graph.add(ops::Conv{window, groups}, {x, graph.add_constant(noise(shape, deviation)),
                                                        graph.add_constant(noise({filters}, 0.3F))});
    return apply(graph, Function::Silu, {sums});
  }

  /// A stem, a split block with a residual, pools, an upsampling, and depthwise, grouped and sibling layers.
  void add_detector() {
    picture = noise({2, 3, 24, 20}, 1);
    Value* stem = conv("stem", graph.add_input("picture", {DataType::Float32, picture.shape()}), 16, square(3, 2));
    Value* halves = conv("split", stem, 32);
    Value* second = slice(graph, halves, 1, 16, 16);
    Value* sum =
        apply(graph, Function::Add, {second, conv("residual", conv("narrow", second, 8, square(3)), 16, square(3))});
    layers->int8["residual"].residual = ranges(second);
    Value* fine = conv("join", concat(graph, {slice(graph, halves, 1, 0, 16), sum, second}, 1), 32);
    Value* coarse = conv("down", fine, 16, square(3, 2));
    coarse = concat(graph, {coarse, graph.add(ops::Pool{ops::Pool::Kind::Max, square(5)}, {coarse})}, 1);
    coarse = expand(graph, reshape(graph, coarse, {2, 32, 6, 1, 5, 1}), {2, 32, 6, 2, 5, 2});
    Value* both = concat(graph, {reshape(graph, coarse, {2, 32, 12, 10}), fine}, 1);
    Value* left = conv("depthwise", conv("left", both, 16), 16, square(3), 16);
    Value* right = conv("grouped", conv("right", both, 32), 16, square(3), 2);
    graph.add_output("scores", conv("last", concat(graph, {left, right}, 1), 5));
  }

  /// SiLU stays above -0.28, and the sum of two above twice that.
  void add_floors() {
    for (auto& [name, layer] : layers->int8) layer.input_floor = layer.residual_floor = name == "join" ? 0.56F : 0.28F;
  }

  Graph quantised() const {
    Graph copy = graph.clone();
    optimise(copy, fusions_for(layers.get(), {}));
    quantise(copy, layers.get());
    return copy;
  }

  static const Node& layer(const Graph& in, const std::string& name) {
    const std::vector<Node*> nodes = in.nodes();
    return **std::ranges::find_if(nodes,
                                  [&](const Node* node) { return node->name == name && node->op.is<ops::Conv>(); });
  }

  static std::ptrdiff_t count_maps(const Graph& in) {
    return std::ranges::count_if(lower(in, {DataType::Float16, 16}).steps,
                                 [](const Step& step) { return step.op.is<ops::Map>(); });
  }

  Tensor run(const Backend& backend, DataType precision = DataType::Float32) const {
    return test::run(backend, graph, {picture}, {.precision = precision, .poison_memory = true, .layers = layers})[0];
  }
  Tensor exact() const { return reference::evaluate(graph, {picture})[0]; }

  /// Each runs alone, on the reference's inputs: one tie that rounds the other way would change all that follows it.
  void expect_each_layer_as_defined(const Backend& backend) const {
    const Graph whole = quantised();
    std::map<const Value*, Tensor> known{{whole.inputs()[0].value, picture}};
    for (const Node* node : whole.nodes()) {
      Graph alone;
      Values operands;
      std::vector<Tensor> inputs;
      for (const Value* input : node->inputs) {
        if (!input->constant) inputs.push_back(known.at(input));
        operands.push_back(input->constant ? alone.add_constant(*input->constant)
                                           : alone.add_input(std::to_string(inputs.size()), *input));
      }
      for (Value* output : alone.add_node(node->op, operands))
        alone.add_output(std::to_string(alone.outputs().size()), output);
      const std::vector<Tensor> defined = reference::evaluate(alone, inputs);
      const std::vector<Tensor> found = test::run(backend, alone, inputs, {});
      for (std::size_t i = 0; i < defined.size(); ++i) {
        known[node->outputs[i]] = defined[i];
        EXPECT_LT(relative_error(found[i].cast(DataType::Float32), defined[i].cast(DataType::Float32)), 0.001)
            << node->name;
      }
    }
  }

  /// Its second layer has weights of about 1e5, and the third brings the values back.
  void add_huge_layer() {
    picture = noise({1, 16, 6, 7}, 1);
    Value* huge =
        conv("huge", conv("first", graph.add_input("x", {DataType::Float32, picture.shape()}), 16), 16, {}, 1, 4e5F);
    Value* pooled = graph.add(ops::Pool{ops::Pool::Kind::Max, square(3)}, {huge});
    graph.add_output("y", conv("last", conv("reader", pooled, 16, {}, 1, 2e-6F), 8));
    layers->int8.clear();
  }

  Graph graph;
  Tensor picture;
  std::shared_ptr<LayerPrecisions> layers = std::make_shared<LayerPrecisions>();

 private:
  std::mt19937 random_{1};
};

TEST_F(Quantise, ActivationsStayInt8FromTheStemToTheLastLayer) {
  add_detector();
  const Graph result = quantised();
  for (const Node* node : result.nodes()) {
    EXPECT_EQ(node->inputs[0]->type == DataType::Int8, node->name != "stem") << node->name;
    EXPECT_EQ(node->outputs[0]->type == DataType::Int8, node->name != "last") << node->name;
  }
  EXPECT_EQ(layer(result, "split").outputs.size(), 2);
  EXPECT_GE(layer(result, "residual").op.as<ops::Conv>()->residual_scales, 0);
  EXPECT_EQ(count_maps(result), 2) << "only the upsampling and the output are copied";
}

TEST_F(Quantise, ResultsAreNearFp32AndTheCpuFollowsTheDefinition) {
  add_detector();
  const Tensor defined = run(*reference::open_backend());
  EXPECT_GT(relative_error(defined, exact()), 0.002);
  EXPECT_LT(relative_error(defined, exact()), 0.05);
  EXPECT_LT(relative_error(run(*cpu::open_backend(1)), defined), 0.002);
}

TEST_F(Quantise, CudaFollowsTheDefinition) {
  LOBULA_NEEDS_GPU();
  add_detector();
  // Halves in the stem move some values by a step, which is then as much noise as any rounding.
  EXPECT_LT(relative_error(run(*cuda::open_backend(), DataType::Float16), exact()), 0.05);
  add_floors();
  EXPECT_LT(relative_error(run(*cuda::open_backend(), DataType::Float16), exact()), 0.05);
  expect_each_layer_as_defined(*cuda::open_backend());
}

TEST_F(Quantise, FloorsMakeTheStepsFiner) {
  add_detector();
  const double symmetric = relative_error(run(*reference::open_backend()), exact());
  add_floors();
  const Graph result = quantised();
  EXPECT_GE(layer(result, "down").op.as<ops::Conv>()->pad_values, 0);
  EXPECT_LT(layer(result, "join").op.as<ops::Conv>()->pad_values, 0);
  EXPECT_LT(relative_error(run(*reference::open_backend()), exact()), 0.85 * symmetric);
  EXPECT_LT(relative_error(run(*cpu::open_backend(1)), exact()), 0.85 * symmetric);
  expect_each_layer_as_defined(*cpu::open_backend(1));
}

TEST_F(Quantise, TheZerosOfAResidualAreTakenBackWhereverItIsAdded) {
  picture = noise({1, 16, 9, 8}, 1);
  Value* skip = conv("first", graph.add_input("x", {DataType::Float32, picture.shape()}), 16);
  const auto add_block = [&](const std::string& name, bool adds_first) {
    Value* activated = conv(name, skip, 16, square(3));
    Value* sum = apply(graph, Function::Add, {adds_first ? activated->producer->inputs[0] : activated, skip});
    layers->int8[name].residual = ranges(skip);
    skip = adds_first ? apply(graph, Function::Relu, {sum}) : sum;
  };
  add_block("adds last", false);
  add_block("adds first", true);
  add_block("writes reals", false);
  graph.add_output("y", skip);
  add_floors();
  layers->int8["first"].input_floor = INFINITY;
  layers->int8["adds first"].input_floor = layers->int8["adds first"].residual_floor = 0.56F;
  for (const char* name : {"adds last", "adds first", "writes reals"})
    EXPECT_GE(layer(quantised(), name).op.as<ops::Conv>()->residual_scales, 0) << name;
  EXPECT_LT(relative_error(run(*reference::open_backend()), exact()), 0.03);
}

TEST_F(Quantise, SaturationDoesTheWorkOfARelu) {
  const auto sums = [&](const std::string& name, Value* x, const ops::Window& window) {
    return conv(name, x, 16, window)->producer->inputs[0];
  };
  const auto relu = [&](Value* x) { return apply(graph, Function::Relu, {x}); };
  picture = noise({1, 16, 9, 8}, 1);
  Value* skip = relu(sums("first", graph.add_input("x", {DataType::Float32, picture.shape()}), {}));
  Value* block = relu(apply(graph, Function::Add, {sums("adds", relu(sums("inner", skip, square(3))), {}), skip}));
  layers->int8["adds"].residual = ranges(skip);
  graph.add_output("y", relu(sums("last", block, square(3))));
  for (auto& [name, layer] : layers->int8) layer.input_floor = layer.residual_floor = name == "first" ? INFINITY : 0;

  const Graph result = quantised();
  for (const std::string name : {"first", "inner", "adds", "last"})
    EXPECT_EQ(layer(result, name).op.as<ops::Conv>()->counts_steps, name != "last") << name;
  EXPECT_LT(relative_error(run(*reference::open_backend()), exact()), 0.02);
  expect_each_layer_as_defined(*cpu::open_backend(1));
  if (test::why_no_gpu().empty()) expect_each_layer_as_defined(*cuda::open_backend());
}

TEST_F(Quantise, AnyOneLayerCanStayReal) {
  add_detector();
  add_floors();
  const Tensor expected = exact();
  for (const auto all = layers->int8; const auto& [name, ranges] : all) {
    layers->int8 = all;
    layers->int8.erase(name);
    if (name != "left" && name != "right") {  // Those two are merged, under either name.
      EXPECT_EQ(layer(quantised(), name).inputs[0]->type, DataType::Float32) << name;
    }
    EXPECT_LT(relative_error(run(*cpu::open_backend(1)), expected), 0.05) << name;
  }
}

TEST_F(Quantise, TheBiasTakesBackTheMeanErrorOfTheWeights) {
  // Beside the 127, every weight of 0.4 rounds to 0. At inputs of 1, the exact sum is 127 + 15 * 0.4.
  std::vector<float> weights(16, 0.4F);
  weights[0] = 127;
  picture = Tensor::from({1, 16, 1, 1}, std::vector(16, 1.0F));
  graph.name_new_nodes("layer");
  graph.add_output("y", graph.add(ops::Conv{}, {graph.add_input("x", {DataType::Float32, picture.shape()}),
                                                graph.add_constant(Tensor::from({1, 16, 1, 1}, weights)),
                                                graph.add_constant(Tensor(DataType::Float32, {1}))}));
  layers->int8["layer"] = {.input = {1}};
  EXPECT_NEAR(run(*reference::open_backend()).values<float>()[0], 127, 1e-3);
  layers->int8["layer"].input_means.assign(16, 1);
  EXPECT_NEAR(run(*reference::open_backend()).values<float>()[0], 133, 1e-3);
}

TEST_F(Quantise, RefusesScalesForOtherChannels) {
  add_detector();
  layers->int8["join"].input.pop_back();
  test::expect_error<ModelError>([&] { quantised(); }, {"'join'", "47", "48", "calibrate"});
}

TEST_F(Quantise, AHugeWeightKeepsItsLayerAndItsReadersInFp32) {
  add_huge_layer();
  optimise(graph, {});
  EXPECT_EQ(keep_overflows_in_fp32(graph, nullptr), (std::vector<std::string>{"huge", "reader"}));
  for (const Step& step : lower(graph, {DataType::Float16, 16}).steps) {
    if (step.op.is<ops::Map>()) continue;
    const bool wide = step.name == "huge" || step.name == "reader";
    EXPECT_EQ(step.inputs[0].type, wide ? DataType::Float32 : DataType::Float16) << step.name;
  }
}

TEST_F(Quantise, AttentionAfterAHugeWeightStaysInFp32) {
  Value* x = graph.add_input("x", {DataType::Float32, {1, 32, 8, 32}});
  const auto attend = [&](float weight) {
    Value* y = graph.add(ops::Conv{}, {x, graph.add_constant(Tensor::from({32, 32, 1, 1}, std::vector(1024, weight))),
                                       graph.add_constant(Tensor(DataType::Float32, {32}))});
    return graph.add(ops::Attention{}, {y, y, y});
  };
  graph.add_output("huge", attend(1e5F));
  graph.add_output("plain", attend(1));
  keep_overflows_in_fp32(graph, nullptr);
  std::multiset<DataType> types;
  for (const Step& step : lower(graph, {DataType::Float16, 16}).steps)
    if (step.op.is<ops::Attention>()) types.insert(step.inputs[0].type);
  EXPECT_EQ(types, (std::multiset{DataType::Float32, DataType::Float16}));
}

TEST_F(Quantise, AMaxPoolThatIsComparedStaysInFp32) {
  Value* x = graph.add_input("x", {DataType::Float32, {1, 8, 6, 7}});
  const auto pool = [&](std::int64_t size) { return graph.add(ops::Pool{ops::Pool::Kind::Max, square(size)}, {x}); };
  graph.add_output("peaks", apply(graph, Function::Equal, {reshape(graph, pool(3), {336}), reshape(graph, x, {336})}));
  graph.add_output("plain", pool(5));
  keep_overflows_in_fp32(graph, nullptr);
  std::map<std::int64_t, DataType> types;
  for (const Step& step : lower(graph, {DataType::Float16, 16}).steps)
    if (const auto* op = step.op.as<ops::Pool>()) types[op->window.size[0]] = step.outputs[0].type;
  EXPECT_EQ(types, (std::map<std::int64_t, DataType>{{3, DataType::Float32}, {5, DataType::Float16}}));
}

TEST_F(Quantise, CudaRunsAHugeWeightInFp16AndNamesItsLayer) {
  LOBULA_NEEDS_GPU();
  add_huge_layer();
  std::string told;
  const CompileOptions options{.precision = DataType::Float16, .notice = [&](std::string_view text) { told = text; }};
  EXPECT_LT(relative_error(test::run(*cuda::open_backend(), graph, {picture}, options)[0], exact()), 0.004);
  EXPECT_TRUE(told.ends_with("huge, reader")) << told;
}

}  // namespace
}  // namespace lobula
