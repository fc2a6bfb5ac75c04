// ONNX's own test cases, for every operator that Lobula claims.
#include <cmath>
#include <set>

#include "backend/reference/backend.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/files.h"
#include "import/instantiate.h"
#include "import/onnx/reader.h"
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
    {"scatternd_", "the reduction"},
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

/// The inputs after the first `true_inputs` become weights.
void run_case(const Backend& backend, const fs::path& folder, Network network, std::size_t true_inputs) {
  SCOPED_TRACE(fmt::format("{} with {} true inputs on {}", folder.filename().string(), true_inputs, backend.name()));
  std::vector<Tensor> inputs = read_tensors(folder, "input", network.inputs.size());
  for (; inputs.size() > true_inputs; inputs.pop_back(), network.inputs.pop_back())
    network.weights[network.inputs.back().name] = inputs.back();
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);

  const auto execution = backend.compile(instantiate(network, shapes), {.poison_memory = true})->new_execution();
  for (std::size_t i = 0; i < inputs.size(); ++i)
    execution->set_input(i, is_floating(inputs[i].type()) ? inputs[i].cast(DataType::Float32) : inputs[i]);
  execution->run();
  const std::vector<Tensor> expected = read_tensors(folder, "output", network.outputs.size());
  // The tolerances are those of ONNX's own runner.
  const bool bfloat16 =
      has(network.source, "to_BFLOAT16") || has(network.source, "bfloat16") || has(network.source, "bf16");
  for (std::size_t i = 0; i < expected.size(); ++i)
    expect_close(execution->output(i), expected[i], bfloat16 ? 0x1p-6 : 1e-3);
}

/// Returns the operators that the case has shown to work.
std::set<std::string> check_case(const Backend& backend, const fs::path& folder) {
  const Network network = read_onnx(folder / "model.onnx");
  const std::vector<std::string_view> claimed = supported_operators();
  std::set<std::string> used;
  for (const NetworkNode& node : network.nodes) {
    if (!node.domain.empty() || !std::ranges::binary_search(claimed, node.type)) return {};
    used.insert(node.type);
  }
  run_case(backend, folder, network, needs_only_constants(network) ? 0 : 1);
  try {
    if (network.inputs.size() > 1) run_case(backend, folder, network, network.inputs.size());
  } catch (const ModelError& error) {
    if (!has(error.what(), "must be known at loading")) throw;
  }
  return used;
}

void check_all_cases(const Backend& backend) {
  std::set<std::string> shown;
  int passed = 0;
  int refused = 0;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(cases_folder()), {})) {
    if (std::ranges::count(kSinceCorrected, folder.filename().string()) > 0) continue;
    try {
      std::set<std::string> used = check_case(backend, folder);
      passed += used.empty() ? 0 : 1;
      shown.merge(used);
    } catch (const Error& error) {
      const auto explains = [&](const Refusal& refusal) {
        return has(folder.filename().string(), refusal.name_part) && has(error.what(), refusal.reason);
      };
      EXPECT_TRUE(std::ranges::any_of(kRefusals, explains))
          << folder << " on " << backend.name() << ": " << error.what();
      ++refused;
    }
  }
  // ONNX 1.12 has no cases for these. operator_test.cpp has.
  shown.insert({"Gelu", "GroupNormalization", "LpNormalization", "Mish", "RMSNormalization", "Swish"});
  for (const std::string_view name : supported_operators())
    EXPECT_TRUE(name.ends_with("_TRT") || shown.contains(std::string(name))) << name;
  fmt::print("{}: {} cases ran and {} were refused\n", backend.name(), passed, refused);
}

TEST(OnnxNodeTests, PassForEveryClaimedOperator) {
  if (!fs::is_directory(cases_folder()))
    GTEST_SKIP() << "no cases at " << cases_folder() << "; install libonnx-testdata or set LOBULA_ONNX_NODE_TESTS";
  check_all_cases(*reference::open_backend());
}

}  // namespace
}  // namespace lobula
