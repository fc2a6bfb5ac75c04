// Seeded random graphs against the reference. LOBULA_GRAPHS says how many, and LOBULA_FIRST_GRAPH from which seed.
#include "backend/random_graph.h"

#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "backend/cuda/backend.h"
#include "backend/cuda/schedule.h"
#include "backend/reference/backend.h"
#include "base/files.h"
#include "base/parallel.h"
#include "graph/ops/views.h"
#include "lobula/model.h"
#include "passes/optimise.h"
#include "passes/rebatch.h"
#include "support/backends.h"
#include "support/files.h"

namespace lobula::test {
namespace {

using Tensors = std::vector<Tensor>;

unsigned setting(const char* variable, unsigned usual) {
  const std::string text = environment(variable);
  return text.empty() ? usual : std::stoul(text);
}

/// On every core, since on a GPU most of the time goes into compiling.
void for_each_graph(const std::function<void(unsigned seed, const RandomGraph&)>& check) {
  const unsigned first = setting("LOBULA_FIRST_GRAPH", 1);
  in_parallel(setting("LOBULA_GRAPHS", 40), [&](std::size_t i) {
    const RandomGraph made = random_graph(first + i);
    SCOPED_TRACE(fmt::format("LOBULA_FIRST_GRAPH={} LOBULA_GRAPHS=1\n{}", first + i, to_string(made.graph)));
    EXPECT_NO_THROW(check(first + i, made));
  });
}

void expect_all_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    SCOPED_TRACE(fmt::format("output {}", i));
    expect_close(actual[i], expected[i], tolerance);
  }
}

Tensors reversed(const Tensors& tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    Tensor& copy = copies.emplace_back(tensor.type(), tensor.shape());
    std::ranges::reverse_copy(tensor.values<float>(), copy.values<float>().begin());
  }
  return copies;
}

Tensors stacked(Tensors first, const Tensors& second) {
  for (std::size_t i = 0; i < first.size(); ++i)
    first[i] = Op(ops::Concat{0}).evaluate(Tensors{first[i], second[i]}).at(0);
  return first;
}

TEST(RandomGraphs, GiveTheSameOnceOptimised) {
  for_each_graph([](unsigned /*seed*/, const RandomGraph& made) {
    Graph graph = made.graph.clone();
    spread_long_rows(graph);
    optimise(graph, {.attention = [](std::int64_t, std::int64_t) { return true; }, .split_unit = 8});
    fold_upsampling(graph, /*repeats_residuals=*/true);
    expect_all_close(reference::evaluate(graph, made.inputs), reference::evaluate(made.graph, made.inputs), 2e-5);
  });
}

TEST(RandomGraphs, GiveEachCopyOfABatchItsOwnResults) {
  for_each_graph([](unsigned /*seed*/, const RandomGraph& made) {
    const Tensors others = reversed(made.inputs);
    expect_all_close(reference::evaluate(rebatch(made.graph, 2), stacked(made.inputs, others)),
                     stacked(reference::evaluate(made.graph, made.inputs), reference::evaluate(made.graph, others)), 0);
  });
}

/// With no GPU, this is as far as its kernels can be followed. One graph in forty is compiled too.
TEST(RandomGraphs, HaveKernelsOnEveryArchitecture) {
  const bool has_nvrtc = cuda::survey().nvrtc_problem.empty();
  for_each_graph([&](unsigned seed, const RandomGraph& made) {
    for (const int architecture : {53, 61, 72, 75, 87, 90, 120}) {
      const cuda::Target target = cuda::target_for(architecture);
      const CompileOptions options{.precision = target.fastest_precision(), .tactic_seed = seed};
      const Program program = cuda::schedule(made.graph.clone(), target, options).program;
      for (const cuda::Kernel& kernel : cuda::choose_kernels(program, target, seed)) {
        EXPECT_LE(kernel.shared_bytes, target.shared_bytes_per_block) << "sm_" << architecture;
        EXPECT_EQ(kernel.source.find(kRandomNodeName), std::string::npos);
      }
    }
    if (has_nvrtc && seed % 40 == 0) compile_for_gpu(made.graph, DataType::Float16);
  });
}

class RandomGraphsOn : public testing::TestWithParam<BackendCase> {
 protected:
  void SetUp() override {
    if (GetParam().is_gpu) LOBULA_NEEDS_GPU();
  }
};
LOBULA_ON_EVERY_BACKEND(RandomGraphsOn);

/// A CPU has three choices of tactics, and tries all. A GPU takes the cost model's for one graph in five, and random
/// ones for the rest.
TEST_P(RandomGraphsOn, MatchTheReference) {
  const BackendCase& target = GetParam();
  const auto backend = target.open();
  for_each_graph([&](unsigned seed, const RandomGraph& made) {
    const Tensors expected = reference::evaluate(made.graph, made.inputs);
    for (const unsigned tactic_seed : target.is_gpu ? std::vector{seed % 5 == 0 ? 0 : seed} : std::vector{0U, 1U, 2U}) {
      SCOPED_TRACE(fmt::format("tactic seed {}", tactic_seed));
      const CompileOptions options{.precision = target.precision, .poison_memory = true, .tactic_seed = tactic_seed};
      expect_all_close(run(*backend, made.graph, made.inputs, options), expected,
                       target.precision == DataType::Float16 ? 2e-2 : 2e-4);
    }
  });
}

/// How many of the runs differ from one made alone, while three threads do `other_work` again and again.
template <class Work>
int count_differing(int runs, const Work& work, const std::function<void(int thread)>& other_work) {
  const auto alone = work();
  std::vector<std::jthread> others;
  std::atomic<int> busy = 0;
  for (int thread = 0; thread < 3; ++thread)
    others.emplace_back([&, thread](const std::stop_token& stop) {
      other_work(thread);
      for (++busy; !stop.stop_requested();) other_work(thread);
    });
  while (busy < std::ssize(others)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  int differing = 0;
  for (int i = 0; i < runs; ++i) differing += work() == alone ? 0 : 1;
  others.clear();
  return differing;
}

void append_bits(const Tensor& tensor, std::string& bits) {
  bits.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
}

TEST_P(RandomGraphsOn, RepeatTheirBitsWhileOtherExecutionsAreBusy) {
  const RandomGraph made = random_graph(setting("LOBULA_FIRST_GRAPH", 1), 16, 16);
  const auto plan = GetParam().open()->compile(made.graph.clone(), {.precision = GetParam().precision});
  const std::array executions{plan->new_execution(), plan->new_execution(), plan->new_execution(),
                              plan->new_execution()};
  const auto bits_of = [&](Execution& execution, const Tensors& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) execution.set_input(i, inputs[i]);
    execution.run();
    std::string bits;
    for (std::size_t i = 0; i < made.graph.outputs().size(); ++i) append_bits(execution.output(i), bits);
    return bits;
  };
  const Tensors others = reversed(made.inputs);
  EXPECT_NE(bits_of(*executions[3], made.inputs), bits_of(*executions[3], others));
  const auto work = [&] { return bits_of(*executions[3], made.inputs); };
  const auto other_work = [&](int thread) { bits_of(*executions.at(thread), others); };
  EXPECT_EQ(count_differing(GetParam().is_gpu ? 1000 : 20, work, other_work), 0);
}

TEST(CudaPlans, OfYolo11nRepeatTheirBitsAThousandTimesWhileOthersAreBusy) {
  LOBULA_NEEDS_GPU();
  LOBULA_NEEDS_ZOO();
  const Model model(zoo() / "onnx/yolo11n.onnx", {.device = "cuda"});
  const Model segmenter(zoo() / "onnx/yolov8n-seg.onnx", {.device = "cuda"});
  const Picture bus = read_picture(zoo() / "images/bus.jpg");
  const Picture dog = read_picture(zoo() / "images/dog.jpg");
  Tensor images(DataType::Float32, {1, 3, 640, 640});
  std::ranges::generate(images.values<float>(),
                        [random = std::minstd_rand()]() mutable { return random() % 256 / 255.0F; });
  const auto work = [&] {
    std::string bits;
    append_bits(model.run_network({{"images", images}}).at("output0"), bits);
    return std::tuple(bits, model.run(bus, {.conf = 0.001F}), segmenter.run(bus));
  };
  EXPECT_FALSE(std::get<1>(work()).detections.empty());
  EXPECT_EQ(count_differing(1000, work, [&](int thread) { (thread == 0 ? segmenter : model).run(dog); }), 0);
}

}  // namespace
}  // namespace lobula::test
