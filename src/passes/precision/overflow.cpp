#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "graph/ops/reductions.h"
#include "passes/precision/layers.h"

namespace lobula {
namespace {

using Nodes = std::unordered_set<const Node*>;

bool has_huge_weight(const Node& conv) {
  return std::ranges::any_of(std::span(conv.inputs).subspan(1, 2), [](const Value* value) {
    const auto is_huge = [](float weight) { return std::abs(weight) > kLargestHalf; };
    return value->constant && value->type == DataType::Float32 &&
           std::ranges::any_of(value->constant->values<float>(), is_huge);
  });
}

/// Whether large inputs may give large outputs, and no calibration looks at them.
bool passes_magnitude(const Node& node) {
  return !node.op.is<ops::Conv, ops::Normalize, ops::Softmax, ops::SoftmaxMean>();
}

/// The nodes that read what `writers` write, directly or through others that pass its magnitude on.
Nodes readers_of(const Nodes& writers, const std::vector<Node*>& nodes) {
  Nodes readers;
  for (const Node* node : nodes)
    for (const Value* input : node->inputs)
      if (const Node* from = input->producer;
          writers.contains(from) || (readers.contains(from) && passes_magnitude(*from)))
        readers.insert(node);
  return readers;
}

}  // namespace

std::vector<std::string> keep_overflows_in_fp32(Graph& graph, const LayerPrecisions* layers) {
  const std::vector<Node*> nodes = graph.nodes();
  Nodes huge;
  Nodes measured;
  for (const Node* node : nodes) {
    if (!node->op.is<ops::Conv>()) continue;
    if (has_huge_weight(*node)) huge.insert(node);
    if (layers != nullptr && layers->fp32.contains(node->name)) measured.insert(node);
  }
  const Nodes after_huge = readers_of(huge, nodes);
  const Nodes after_measured = readers_of(measured, nodes);

  std::vector<std::string> unnamed;
  for (Node* node : nodes) {
    const auto keep = [&](auto op) {
      op.keeps_fp32 = true;
      node->op = op;
    };
    const bool suspect = huge.contains(node) || after_huge.contains(node);
    if (const auto* conv = node->op.as<ops::Conv>(); conv != nullptr && (suspect || measured.contains(node))) {
      if (!measured.contains(node)) unnamed.push_back(node->name);
      keep(*conv);
    } else if (const auto* pool = node->op.as<ops::Pool>();
               pool != nullptr && (suspect || after_measured.contains(node))) {
      keep(*pool);
    }
  }
  return unnamed;
}

std::string overflow_notice(const std::vector<std::string>& layers) {
  return fmt::format("These layers stay in FP32, as their weights or values would overflow FP16: {}",
                     fmt::join(layers, ", "));
}

}  // namespace lobula
