// ONNX's own test cases, for every operator that Lobula claims.
#include <cmath>
#include <set>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "backend/reference/backend.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/files.h"
#include "import/instantiate.h"
#include "import/onnx/reader.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula {
namespace {

namespace fs = std::filesystem;

/// Cases with `name_part` in their names may be refused, with `reason` in the message.
struct Refusal {
  std::string_view name_part;
  std::string_view reason;
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {"", "element type string"},
    {"", "element type int16"},
    {"", "element type uint16"},
    {"", "element type uint32"},
    {"", "element type uint64"},
    {"", "element type float8"},
    {"", "element type float4"},
    {"", "element type int4"},
    {"", "element type uint4"},
    {"", "element type int2"},
    {"", "element type uint2"},
    {"", "is not a tensor"},
    {"pool_3d", "windows of 3 dimensions"},
    {"convtranspose_3d", "windows of 3 dimensions"},
    {"training", "training mode"},
    {"maxpool_with_argmax", "its output 'z'"},
    {"scatter", "the reduction"},
    {"gridsample_volumetric", "sampling in 3 dimensions"},
    {"empty_set", "is empty"},
});

/// Older releases of ONNX expect values here that 1.24 has corrected. operator_test.cpp checks the right ones.
constexpr auto kSinceCorrected =
    std::to_array<std::string_view>({"test_l2normalization_axis_0", "test_resize_downsample_scales_cubic_align_corners",
                                     "test_resize_downsample_scales_linear_align_corners"});

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// These have no data: all their inputs decide the shape of the result.
bool needs_only_constants(const Network& network) {
  const std::string& first = network.nodes[0].type;
  return first == "Range" || first == "ConstantOfShape" || has(network.source, "window_");
}

fs::path cases_folder() {
  const std::string given = environment("LOBULA_ONNX_NODE_TESTS");
  return given.empty() ? "/usr/share/libonnx-testdata/data/node" : given;
}

std::vector<Tensor> read_tensors(const fs::path& folder, std::string_view role, std::size_t count) {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < count; ++i)
    tensors.push_back(read_onnx_tensor(folder / "test_data_set_0" / fmt::format("{}_{}.pb", role, i)));
  return tensors;
}

void expect_close(const Tensor& actual, const Tensor& expected, double relative) {
  ASSERT_EQ(actual.shape(), expected.shape());
  if (!is_floating(expected.type())) {
    ASSERT_EQ(actual.type(), expected.type());
    ASSERT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()));
    return;
  }
  const Tensor got = actual.cast(expected.type()).cast(DataType::Float32);
  const Tensor wanted = expected.cast(DataType::Float32);
  for (std::size_t i = 0; i < got.size(); ++i) {
    const float a = got.values<float>()[i];
    const float b = wanted.values<float>()[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ASSERT_TRUE(std::isfinite(b) && std::fabs(a - b) <= 1e-7 + relative * std::fabs(b))
        << a << " is not " << b << " at " << i;
  }
}

/// One case, with some of its inputs as weights.
struct Trial {
  std::string name;
  Graph graph;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  double tolerance = 0;
};

/// The inputs after the first `true_inputs` become weights.
Trial make_trial(const fs::path& folder, Network network, std::size_t true_inputs) {
  std::vector<Tensor> inputs = read_tensors(folder, "input", network.inputs.size());
  for (; inputs.size() > true_inputs; inputs.pop_back(), network.inputs.pop_back())
    network.weights[network.inputs.back().name] = inputs.back();
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  for (Tensor& input : inputs)
    if (is_floating(input.type())) input = input.cast(DataType::Float32);
  // The tolerances are those of ONNX's own runner.
  const bool bfloat16 =
      has(network.source, "to_BFLOAT16") || has(network.source, "bfloat16") || has(network.source, "bf16");
  return {fmt::format("{} with {} true inputs", folder.filename().string(), true_inputs),
          instantiate(network, shapes, Sizes::Report), inputs, read_tensors(folder, "output", network.outputs.size()),
          bfloat16 ? 0x1p-6 : 1e-3};
}

/// Returns the operators that the case covers.
std::set<std::string> add_trials(const fs::path& folder, std::vector<Trial>& trials) {
  const Network network = read_onnx(folder / "model.onnx");
  const std::vector<std::string_view> claimed = supported_operators();
  std::set<std::string> used;
  for (const NetworkNode& node : network.nodes) {
    if (!node.domain.empty() || !std::ranges::binary_search(claimed, node.type)) return {};
    used.insert(node.type);
  }
  trials.push_back(make_trial(folder, network, needs_only_constants(network) ? 0 : 1));
  try {
    if (network.inputs.size() > 1) trials.push_back(make_trial(folder, network, network.inputs.size()));
  } catch (const ModelError& error) {
    if (!has(error.what(), "must be known at loading")) throw;
  }
  return used;
}

std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  std::set<std::string> covered;
  int taken = 0;
  int refused = 0;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(cases_folder()), {})) {
    if (std::ranges::count(kSinceCorrected, folder.filename().string()) > 0) continue;
    try {
      std::set<std::string> used = add_trials(folder, trials);
      taken += used.empty() ? 0 : 1;
      covered.merge(used);
    } catch (const Error& error) {
      const auto explains = [&](const Refusal& refusal) {
        return has(folder.filename().string(), refusal.name_part) && has(error.what(), refusal.reason);
      };
      EXPECT_TRUE(std::ranges::any_of(kRefusals, explains)) << folder << ": " << error.what();
      ++refused;
    }
  }
  // ONNX 1.12 has no cases for these. operator_test.cpp has, and plugin_test.cpp for TensorRT's.
  covered.insert({"Gelu", "GroupNormalization", "LpNormalization", "Mish", "RMSNormalization", "Swish"});
  for (const std::string_view name : supported_operators())
    EXPECT_TRUE(name.ends_with("_TRT") || covered.contains(std::string(name))) << name;
  fmt::print("{} cases were taken and {} were refused\n", taken, refused);
  return trials;
}

void append(Graph& whole, const Graph& part) {
  std::map<const Value*, Value*> copies;
  const auto copy_of = [&](const Value* value) {
    return value->constant ? whole.add_constant(*value->constant) : copies.at(value);
  };
  for (const Port& input : part.inputs()) copies[input.value] = whole.add_input(input.name, *input.value);
  for (const Node* node : part.nodes()) {
    Values inputs(node->inputs.size());
    std::ranges::transform(node->inputs, inputs.begin(), copy_of);
    const Values outputs = whole.add_node(node->op, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) copies[node->outputs[i]] = outputs[i];
  }
  for (const Port& output : part.outputs()) whole.add_output(output.name, copy_of(output.value));
}

/// As one graph, so that a GPU's kernels are compiled side by side.
void run_together(const Backend& backend, std::span<const Trial> trials) {
  SCOPED_TRACE("from " + trials[0].name);
  Graph graph;
  std::vector<Tensor> inputs;
  for (const Trial& trial : trials) {
    append(graph, trial.graph);
    inputs.insert(inputs.end(), trial.inputs.begin(), trial.inputs.end());
  }
  std::vector<Tensor> outputs;
  ASSERT_NO_THROW(outputs = test::run(backend, graph, inputs, {.poison_memory = true}));
  auto next = outputs.begin();
  for (const Trial& trial : trials) {
    SCOPED_TRACE(trial.name);
    const auto first = std::exchange(next, next + std::ssize(trial.graph.outputs()));
    const std::vector<Tensor> own = cut_to_sizes({first, next});
    for (std::size_t i = 0; i < own.size(); ++i) expect_close(own[i], trial.expected[i], trial.tolerance);
  }
}

class OnnxNodeTests : public testing::Test {
 protected:
  void SetUp() override {
    if (!fs::is_directory(cases_folder()))
      GTEST_SKIP() << "no cases at " << cases_folder() << "; install libonnx-testdata or set LOBULA_ONNX_NODE_TESTS";
  }

  static void check_all_cases(const Backend& backend) {
    constexpr std::size_t kTogether = 64;
    const std::vector<Trial> trials = all_trials();
    for (std::size_t first = 0; first < trials.size(); first += kTogether)
      run_together(backend, std::span(trials).subspan(first, std::min(kTogether, trials.size() - first)));
  }
};

TEST_F(OnnxNodeTests, PassOnTheReference) { check_all_cases(*reference::open_backend()); }
TEST_F(OnnxNodeTests, PassOnTheCpu) { check_all_cases(*cpu::open_backend(1)); }

TEST_F(OnnxNodeTests, PassWithCuda) {
  LOBULA_NEEDS_GPU();
  check_all_cases(*cuda::open_backend());
}

}  // namespace
}  // namespace lobula
