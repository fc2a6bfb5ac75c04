#include "passes/rewrite.h"

namespace lobula {

void rewrite(Graph& graph, std::initializer_list<Rule> rules) {
  for (bool changed = true; changed;) {
    changed = false;
    graph.prune();
    for (const Node* node : graph.nodes()) {
      for (const Rule& rule : rules) {
        if (node->inputs.empty()) break;  // A patch has dropped it.
        graph.name_new_nodes(node->name);
        const Patch patch = rule(graph, *node);
        for (const auto& [old, replacement] : patch) graph.replace(old, replacement);
        changed |= !patch.empty();
      }
    }
  }
}

}  // namespace lobula
