#include "passes/precision/simulate.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/map.h"
#include "graph/ops/pool.h"
#include "graph/ops/views.h"
#include "passes/precision/conversions.h"

namespace lobula {
namespace {

using ops::Function;

bool is_int8(const Value* value) { return value->type == DataType::Int8; }

bool is_quantised_conv(const Node* node) {
  return node->op.is<ops::Conv>() && (std::ranges::any_of(node->inputs, is_int8) || is_int8(node->outputs[0]));
}

/// Whether the Map does nothing with its Int8 terms but make them real.
bool only_widens_int8(const ops::Map& map) {
  return std::ranges::all_of(map.terms, [&](const ops::Term& term) {
    if (term.function == Function::Cast && term.type == DataType::Float32) return true;
    return std::none_of(term.operands.begin(), term.operands.begin() + arity(term.function),
                        [&](int operand) { return map.terms[operand].type == DataType::Int8; });
  });
}

/// Whether the Map ends as quantising_map() does.
bool ends_by_quantising(const ops::Map& map) {
  const ops::Term& last = map.terms.back();
  return last.function == Function::Cast && last.type == DataType::Int8 &&
         last.operands[0] + 2 == std::ssize(map.terms) && map.terms[last.operands[0]].function == Function::Round;
}

class Simulation {
 public:
  explicit Simulation(Graph& graph) : graph_(graph) {}

  void run() {
    for (const Node* node : graph_.nodes()) {
      graph_.name_new_nodes(node->name);
      const Values results = on_reals(*node);
      const Values outputs = node->outputs;
      for (std::size_t i = 0; i < results.size(); ++i) {
        Value* replacement = cast(graph_, results[i], outputs[i]->type);
        reals_[replacement] = results[i];
        graph_.replace(outputs[i], replacement);
      }
    }
    graph_.prune();
  }

 private:
  /// Nothing for a node that stays as it is.
  Values on_reals(const Node& node) {
    if (is_quantised_conv(&node)) return convolve(node);
    if (!is_int8(node.outputs[0]) && std::ranges::none_of(node.inputs, is_int8)) return {};
    if (const auto* map = node.op.as<ops::Map>()) return map_reals(*map, node.inputs);
    const bool moves = node.op.is<ops::Reshape, ops::Transpose, ops::Slice, ops::Expand, ops::Concat, ops::Pool>();
    return moves ? graph_.add_node(node.op, reals(node.inputs)) : Values{};
  }

  Values reals(Values values) {
    for (Value*& value : values) {
      if (!is_int8(value)) continue;
      Value*& real = reals_[value];
      if (real == nullptr) real = cast(graph_, value, DataType::Float32);
      value = real;
    }
    return values;
  }

  Values map_reals(ops::Map map, const Values& inputs) {
    if (!only_widens_int8(map)) return {};
    if (ends_by_quantising(map)) map.terms.back() = saturation(map.terms.back().operands[0]);
    for (ops::Term& term : map.terms) {
      if (term.type != DataType::Int8) continue;
      if (term.function != Function::Input) return {};
      term.type = DataType::Float32;
    }
    return graph_.add_node(map, reals(inputs));
  }

  static ops::Term saturation(int operand) { return {Function::Clip, DataType::Float32, {operand}, -128, 127}; }

  Values convolve(const Node& node) {
    const ops::Conv& quantised = *node.op.as<ops::Conv>();
    const Values operands = reals(node.inputs);
    const std::int64_t filters = operands[1]->shape[0];
    const auto per_filter = [&](int input) { return reshape(graph_, operands[input], {filters, 1, 1}); };

    ops::Conv conv{quantised.window, quantised.groups, quantised.epilogue};
    Values inputs(operands.begin(), operands.begin() + 3);
    if (quantised.weight_scales >= 0)
      inputs[1] = graph_.add_constant(
          scaled_filters(inputs[1]->constant.value(), operands[quantised.weight_scales]->constant.value()));
    if (quantised.pad_values >= 0) {  // Shifted pictures are padded with zeros.
      inputs[0] = apply(graph_, Function::Sub,
                        {inputs[0], reshape(graph_, operands[quantised.pad_values], {inputs[0]->shape[1], 1, 1})});
      inputs[2] = graph_.add_constant(bias_for_shifted_pictures(node));
    }
    for (ops::EpilogueStep& step : conv.epilogue) {
      if (step.operand < 0) continue;
      Value* operand = operands[step.operand];
      if (step.function == Function::Add && quantised.residual_scales >= 0)
        operand = apply(graph_, Function::Mul, {operand, per_filter(quantised.residual_scales)});
      step.operand = static_cast<int>(inputs.size());
      inputs.push_back(operand);
    }
    Value* whole = graph_.add(conv, inputs);

    Values parts;
    std::int64_t first = 0;
    for (const Value* output : node.outputs) {
      Value* part = slice(graph_, whole, 1, first, output->shape[1]);
      if (quantised.writes_int8()) {
        ops::Map map = quantising_map();
        map.terms.back() = saturation(map.terms.back().operands[0]);
        const auto share = [&](int input, float otherwise) {
          return input >= 0 ? slice(graph_, per_filter(input), 0, first, output->shape[1])
                            : graph_.add_constant(Tensor::from<float>({}, {otherwise}));
        };
        part = graph_.add(map, {part, share(quantised.output_factors, 1), share(quantised.output_offsets, 0)});
      }
      parts.push_back(part);
      first += output->shape[1];
    }
    return parts;
  }

  static Tensor bias_for_shifted_pictures(const Node& node) {
    const ops::Conv& conv = *node.op.as<ops::Conv>();
    const auto constant = [&](int input) -> const Tensor& { return node.inputs[input]->constant.value(); };
    const Tensor sums = conv.padding_sums(constant(1), constant(conv.weight_scales), constant(conv.pad_values));
    Tensor bias(DataType::Float32, constant(2).shape());
    const std::size_t taps = sums.size() / bias.size();
    for (std::size_t filter = 0; filter < bias.size(); ++filter) {
      const auto own = sums.values<float>().subspan(filter * taps, taps);
      bias.values<float>()[filter] = std::accumulate(own.begin(), own.end(), constant(2).values<float>()[filter]);
    }
    return bias;
  }

  static Tensor scaled_filters(const Tensor& weights, const Tensor& scales) {
    Tensor scaled(DataType::Float32, weights.shape());
    const std::size_t depth = weights.size() / scales.size();
    const auto from = weights.values<float>();
    const auto to = scaled.values<float>();
    for (std::size_t filter = 0; filter < scales.size(); ++filter)
      std::ranges::transform(from.subspan(filter * depth, depth), &to[filter * depth],
                             [scale = scales.values<float>()[filter]](float weight) { return weight * scale; });
    return scaled;
  }

  Graph& graph_;
  std::unordered_map<const Value*, Value*> reals_;  ///< For an Int8 value, a Float32 one with the same numbers.
};

}  // namespace

void simulate_int8(Graph& graph) {
  const auto needs_int8_kernel = [](const Node* node) {
    return is_quantised_conv(node) || (node->op.is<ops::Pool>() && is_int8(node->outputs[0]));
  };
  if (std::ranges::any_of(graph.nodes(), needs_int8_kernel)) Simulation(graph).run();
}

}  // namespace lobula
