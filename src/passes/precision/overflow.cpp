#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "graph/ops/conv.h"
#include "graph/ops/map.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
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

bool compares(const Node& node) {
  using enum ops::Function;
  const auto* map = node.op.as<ops::Map>();
  return map != nullptr && std::ranges::any_of(map->terms, [](const ops::Term& term) {
           return term.function == Equal || term.function == Less || term.function == LessOrEqual ||
                  term.function == Sub;
         });
}

/// The nodes whose results reach a comparison unchanged. A peak is found by `max_pool(x) == x`, which never holds if
/// only one side was rounded.
Nodes compared_exactly(const std::vector<Node*>& nodes) {
  Nodes compared;
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    const auto* pool = node.op.as<ops::Pool>();
    const bool selects = pool != nullptr ? pool->kind == ops::Pool::Kind::Max
                                         : node.op.is<ops::Reshape, ops::Transpose, ops::Slice, ops::Concat>();
    if (compares(node) || (selects && compared.contains(&node)))
      for (const Value* input : node.inputs) compared.insert(input->producer);
  }
  return compared;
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
  const Nodes compared = compared_exactly(nodes);

  std::vector<std::string> unnamed;
  for (Node* node : nodes) {
    const auto keep = [&](auto op) {
      op.keeps_fp32 = true;
      node->op = op;
    };
    const bool suspect = huge.contains(node) || after_huge.contains(node);
    const bool may_be_large = suspect || after_measured.contains(node);
    if (const auto* conv = node->op.as<ops::Conv>(); conv != nullptr && (suspect || measured.contains(node))) {
      if (!measured.contains(node)) unnamed.push_back(node->name);
      keep(*conv);
    } else if (const auto* pool = node->op.as<ops::Pool>()) {
      if (may_be_large || (pool->kind == ops::Pool::Kind::Max && compared.contains(node))) keep(*pool);
    } else if (const auto* attention = node->op.as<ops::Attention>(); attention != nullptr && may_be_large) {
      keep(*attention);
    }
  }
  return unnamed;
}

std::string overflow_notice(const std::vector<std::string>& layers) {
  return fmt::format("These layers stay in FP32, as their weights or values would overflow FP16: {}",
                     fmt::join(layers, ", "));
}

}  // namespace lobula
