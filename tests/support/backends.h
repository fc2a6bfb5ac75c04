// Runs one test on every back end, instruction set and precision.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>
#include <random>

#include "backend/backend.h"

namespace lobula::test {

struct BackendCase {
  std::string name;
  DataType precision = DataType::Float32;
  bool is_gpu = false;
  std::function<std::unique_ptr<Backend>()> open;  ///< For a GPU, only where why_no_gpu() is empty.

  friend std::ostream& operator<<(std::ostream& stream, const BackendCase& self) { return stream << self.name; }
};

/// The CPU with each of its instruction sets, and CUDA in FP32 and FP16, even where there is no GPU. With one, also
/// each of older_architectures() in its default precision.
std::vector<BackendCase> every_backend();
/// Those whose kernels differ, and that this machine's GPU can stand in for.
std::vector<int> older_architectures();
/// "" if there is one.
const std::string& why_no_gpu();

#define LOBULA_NEEDS_GPU() \
  if (!::lobula::test::why_no_gpu().empty()) GTEST_SKIP() << "no GPU: " << ::lobula::test::why_no_gpu()

std::vector<Tensor> run(const Backend& backend, const Graph& graph, const std::vector<Tensor>& inputs,
                        const CompileOptions& options);

/// Compiles the graph's kernels for an H100, or for the architecture in $LOBULA_TEST_ARCHITECTURE, such as 53. That
/// needs NVRTC but no GPU. Returns how many there were.
std::size_t compile_for_gpu(const Graph& graph, DataType precision);

/// Every element within tolerance * (1 + |expected|); types other than Float32 exactly.
void expect_close(const Tensor& actual, const Tensor& expected, double tolerance);

/// A test builds `graph` from input() and constant(), then calls expect_matches_reference().
class GraphTest : public testing::TestWithParam<BackendCase> {
 protected:
  /// Normally distributed numbers that a half holds exactly, so that only results are rounded.
  Tensor noise(const Shape& shape, float deviation = 1);
  Value* input(const Tensor& tensor);
  Value* input(const Shape& shape) { return input(noise(shape)); }
  Value* constant(const Shape& shape, float deviation = 1) { return graph.add_constant(noise(shape, deviation)); }

  /// Runs in poisoned memory with guard bytes. It also runs `tactic_seeds` other choices of tactics, of which a CPU
  /// has two. With no GPU, the kernels are compiled and the test is skipped.
  void expect_matches_reference(const Values& outputs, unsigned tactic_seeds = 0);

  Graph graph;
  std::mt19937 random{1};
  bool int8_is_rounded = false;  ///< Then a few elements of an Int8 output may be out by 1.

 private:
  std::vector<Tensor> inputs_;
};

#define LOBULA_ON_EVERY_BACKEND(suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(::lobula::test::every_backend()), \
                           testing::PrintToStringParamName())

}  // namespace lobula::test
