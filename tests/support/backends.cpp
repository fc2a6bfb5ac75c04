#include "support/backends.h"

#include <cmath>

#include "backend/cpu/backend.h"
#include "backend/cuda/ahead.h"
#include "backend/cuda/backend.h"
#include "backend/reference/backend.h"
#include "base/files.h"

namespace lobula::test {
namespace {

/// A sum that lies near a half may round either way. Truncating, or any other bias, would move many more.
void expect_rounded_alike(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  const auto got = actual.values<std::int8_t>();
  const auto wanted = expected.values<std::int8_t>();
  std::size_t moved = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (got[i] == wanted[i]) continue;
    ASSERT_NEAR(got[i], wanted[i], 1) << "element " << i << " of " << to_string(expected.shape());
    ++moved;
  }
  EXPECT_LE(moved, wanted.size() / 20 + 1);
}

}  // namespace

std::vector<BackendCase> every_backend() {
  std::vector<BackendCase> cases;
  for (const std::string_view set : cpu::instruction_sets()) {
    std::string name = "Cpu_" + std::string(set);
    std::erase(name, '-');
    cases.push_back({name, DataType::Float32, false, [set] { return cpu::open_backend(3, set); }});
  }
  cases.push_back({"Cuda_fp32", DataType::Float32, true, [] { return cuda::open_backend(); }});
  cases.push_back({"Cuda_fp16", DataType::Float16, true, [] { return cuda::open_backend(); }});
  for (const int limit : older_architectures())
    cases.push_back({"Cuda_sm" + std::to_string(limit), cuda::target_for(limit).fastest_precision(), true,
                     [limit] { return cuda::open_backend(0, limit); }});
  return cases;
}

std::vector<int> older_architectures() {
  if (!why_no_gpu().empty()) return {};
  std::vector<int> older{53, 61, 72, 75, 87};
  std::erase_if(older, [own = cuda::survey().gpus[0].architecture](int other) { return other >= own; });
  return older;
}

const std::string& why_no_gpu() {
  static const cuda::Survey survey = cuda::survey();
  return survey.driver_problem.empty() ? survey.nvrtc_problem : survey.driver_problem;
}

std::vector<Tensor> run(const Backend& backend, const Graph& graph, const std::vector<Tensor>& inputs,
                        const CompileOptions& options) {
  const auto execution = backend.compile(graph.clone(), options)->new_execution();
  for (std::size_t i = 0; i < inputs.size(); ++i) execution->set_input(i, inputs[i]);
  // The second run shows whether the first has spoilt its inputs or left anything behind.
  execution->run();
  execution->run();
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) outputs.push_back(execution->output(i));
  return outputs;
}

std::size_t compile_for_gpu(const Graph& graph, DataType precision) {
  const std::string named = environment("LOBULA_TEST_ARCHITECTURE");
  const cuda::Target target = cuda::target_for(named.empty() ? 90 : std::stoi(named));
  const auto kernels = cuda::compile_ahead(graph.clone(), target, {.precision = precision});
  for (const cuda::CompiledKernel& kernel : kernels)
    EXPECT_TRUE(kernel.binary.starts_with("\177ELF") || kernel.binary.find(".entry") != std::string::npos);
  return kernels.size();
}

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(actual.type(), expected.type());
  ASSERT_EQ(actual.shape(), expected.shape());
  if (expected.type() != DataType::Float32) {
    EXPECT_TRUE(std::ranges::equal(actual.bytes(), expected.bytes()));
    return;
  }
  const float* got = actual.values<float>().data();
  const float* wanted = expected.values<float>().data();
  for (std::size_t i = 0, count = expected.size(); i < count; ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]))) continue;
    if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
    FAIL() << "element " << i << " of " << to_string(expected.shape()) << " is " << got[i] << ", not " << wanted[i];
  }
}

Tensor GraphTest::noise(const Shape& shape, float deviation) {
  Tensor tensor(DataType::Float32, shape);
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : tensor.values<float>()) value = static_cast<float>(Half(normal(random)));
  return tensor;
}

Value* GraphTest::input(const Tensor& tensor) {
  inputs_.push_back(tensor);
  return graph.add_input("input" + std::to_string(inputs_.size()), {tensor.type(), tensor.shape()});
}

void GraphTest::expect_matches_reference(const Values& outputs, unsigned tactic_seeds) {
  for (Value* output : outputs) graph.add_output("output", output);
  const BackendCase& target = GetParam();
  if (target.is_gpu && !why_no_gpu().empty()) {
    if (!cuda::survey().nvrtc_problem.empty()) GTEST_SKIP() << "no GPU, and no NVRTC to compile for one";
    GTEST_SKIP() << "no GPU: " << compile_for_gpu(graph, target.precision) << " kernels were compiled, but not run";
  }
  const std::vector<Tensor> expected = reference::evaluate(graph, inputs_);
  const auto backend = target.open();
  for (unsigned seed = 0; seed <= (target.is_gpu ? tactic_seeds : std::min(tactic_seeds, 2U)); ++seed) {
    const std::vector<Tensor> actual =
        run(*backend, graph, inputs_, {.precision = target.precision, .poison_memory = true, .tactic_seed = seed});
    for (std::size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "output " << i << ", tactic seed " << seed);
      if (int8_is_rounded && expected[i].type() == DataType::Int8) {
        expect_rounded_alike(actual[i], expected[i]);
      } else {
        expect_close(actual[i], expected[i], target.precision == DataType::Float16 ? 4e-3 : 1e-4);
      }
    }
  }
}

}  // namespace lobula::test
