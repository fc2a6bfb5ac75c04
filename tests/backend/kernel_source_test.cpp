// Only numbers go from a model into a kernel's source.
#include "backend/cuda/schedule.h"
#include "import/import.h"
#include "support/detectors.h"
#include "support/files.h"

namespace lobula::test {
namespace {

/// With text that would end a comment or a string, and then be compiled, in every name.
Network with_code_for_names(Network network) {
  const auto rename = [](std::string& name) {
    if (!name.empty()) name += "\"*/\n#error planted\n";
  };
  rename(network.source);
  for (auto* ports : {&network.inputs, &network.outputs})
    for (NetworkPort& port : *ports) rename(port.name);
  for (NetworkNode& node : network.nodes) {
    rename(node.name);
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
  }
  for (auto& [key, weight] : std::exchange(network.weights, {})) {
    std::string name = key;
    rename(name);
    network.weights[name] = weight;
  }
  network.metadata["names"].insert(network.metadata["names"].find('\'') + 1, "#error planted");
  return network;
}

std::vector<std::string> sources_of(const Network& network, int architecture) {
  DescribedNetwork described = describe_network(network, {});
  if (!described.graph) return {};
  pipeline::add_head(*described.graph, described.description);
  const cuda::Target target = cuda::target_for(architecture);
  const cuda::Schedule planned =
      cuda::schedule(std::move(*described.graph), target, {.precision = target.fastest_precision()});
  std::vector<std::string> sources;
  for (const cuda::Kernel& kernel : cuda::choose_kernels(planned.program, target)) sources.push_back(kernel.source);
  return sources;
}

void expect_same_sources_under_any_names(const Network& network) {
  for (const int architecture : {53, 87, 90}) {
    const std::vector<std::string> sources = sources_of(network, architecture);
    EXPECT_GE(sources.size(), 4);
    EXPECT_TRUE(sources_of(with_code_for_names(network), architecture) == sources) << architecture;
  }
}

TEST(KernelSource, HasNoTextOfTheModel) { expect_same_sources_under_any_names(colour_detector()); }

TEST(KernelSource, HasNoTextOfARealModel) {
  LOBULA_NEEDS_ZOO();
  for (const char* name : {"onnx/yolo26n-obb.onnx", "onnx/yolov8n-seg.onnx"})
    expect_same_sources_under_any_names(import_network(zoo() / name));
}

}  // namespace
}  // namespace lobula::test
