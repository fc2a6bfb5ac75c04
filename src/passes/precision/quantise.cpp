// Scales are symmetric, and each channel of an activation has its own. A layer folds its input's scales into its
// weights, so parts with different scales can be joined, cut, pooled and repeated as plain bytes.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/fail.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/views.h"
#include "passes/precision/conversions.h"
#include "passes/precision/layers.h"
#include "passes/rules/rules.h"

namespace lobula {
namespace {

constexpr float kSteps = 127;
constexpr std::int64_t kStemChannels = 4;

using Numbers = std::vector<float>;

/// Whether each channel of the node's output holds nothing but elements of one channel of an input.
bool moves_channels(const Node& node) {
  const Value& input = *node.inputs[0];
  const Value& output = *node.outputs[0];
  if (input.type != DataType::Float32 || input.rank() < 2 || output.rank() < 2) return false;
  if (const auto* join = node.op.as<ops::Concat>()) return join->axis == 1;
  if (const auto* pool = node.op.as<ops::Pool>()) return pool->kind == ops::Pool::Kind::Max && !pool->keeps_fp32;
  if (const auto* transposition = node.op.as<ops::Transpose>()) return transposition->order[1] == 1;
  const bool same_channels = input.shape[0] == output.shape[0] && input.shape[1] == output.shape[1];
  if (node.op.is<ops::Expand>()) return same_channels && input.rank() == output.rank();
  return node.op.is<ops::Slice>() || (node.op.is<ops::Reshape>() && same_channels);
}

struct Channel {
  const Value* value = nullptr;
  std::int64_t number = 0;
};

/// For a node that moves channels: where each one of its output comes from.
std::vector<Channel> origins(const Node& node) {
  std::vector<Channel> channels;
  if (const auto* cut = node.op.as<ops::Slice>(); cut != nullptr && cut->axis == 1) {
    for (std::int64_t i = 0; i < cut->count; ++i) channels.push_back({node.inputs[0], cut->start + i * cut->step});
    return channels;
  }
  for (const Value* input : node.inputs)
    for (std::int64_t i = 0; i < input->shape[1]; ++i) channels.push_back({input, i});
  return channels;
}

/// Rounds the taps that one filter has for one channel, and returns the sum of their errors. Neighbouring pixels are
/// much alike, so that sum matters more than any one error: the taps nearest to a half go the other way to cancel it.
float round_taps(std::span<const float> exact, std::span<std::int8_t> rounded) {
  float error = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    rounded[i] = static_cast<std::int8_t>(std::lrint(exact[i]));
    error += static_cast<float>(rounded[i]) - exact[i];
  }
  while (std::abs(error) > 0.501F) {
    const float sign = std::copysign(1.0F, error);
    const auto excess = [&](std::size_t i) { return sign * (static_cast<float>(rounded[i]) - exact[i]); };
    std::size_t worst = 0;
    for (std::size_t i = 1; i < exact.size(); ++i)
      if (excess(i) > excess(worst)) worst = i;
    rounded[worst] = static_cast<std::int8_t>(static_cast<float>(rounded[worst]) - sign);
    error -= sign;
  }
  return error;
}

/// The weights that give the same sums from pictures that are counted in steps of `scales`.
Tensor with_scales_folded(const Node& conv, const Numbers& scales) {
  const Tensor& weights = conv.inputs[1]->constant.value();
  const Shape& shape = weights.shape();
  const std::int64_t group_filters = shape[0] / conv.op.as<ops::Conv>()->groups;
  const std::int64_t taps = shape[2] * shape[3];
  Tensor folded(DataType::Float32, shape);
  auto from = weights.values<float>().begin();
  auto to = folded.values<float>().begin();
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    for (const float scale : std::span(scales).subspan(filter / group_filters * shape[1], shape[1])) {
      to = std::transform(from, from + taps, to, [=](float weight) { return weight * scale; });
      from += taps;
    }
  }
  return folded;
}

struct Int8Filters {
  Tensor weights;
  Numbers scales;
  Numbers bias;
};

Int8Filters quantised_filters(const Node& conv, const Numbers& input_scales, const Numbers& input_means) {
  Tensor folded = with_scales_folded(conv, input_scales);
  const Shape& shape = folded.shape();
  const std::int64_t group_filters = shape[0] / conv.op.as<ops::Conv>()->groups;
  const std::int64_t taps = shape[2] * shape[3];
  const std::int64_t depth = shape[1] * taps;
  const auto bias = conv.inputs[2]->constant.value().values<float>();
  Int8Filters filters{Tensor(DataType::Int8, shape), {}, {bias.begin(), bias.end()}};
  for (std::int64_t filter = 0; filter < shape[0]; ++filter) {
    const auto exact = folded.values<float>().subspan(filter * depth, depth);
    const auto rounded = filters.weights.values<std::int8_t>().subspan(filter * depth, depth);
    if (!std::ranges::all_of(exact, [](float weight) { return std::isfinite(weight); }))
      fail<ModelError>("node '{}' has a weight that is not a finite number, so it cannot be quantised", conv.name);
    const float peak = std::abs(std::ranges::max(exact, {}, [](float weight) { return std::abs(weight); }));
    const float scale = filters.scales.emplace_back(std::max(peak / kSteps, std::numeric_limits<float>::min()));
    for (float& weight : exact) weight = std::clamp(weight / scale, -kSteps, kSteps);
    for (std::int64_t c = 0; c < shape[1]; ++c) {
      const float error = round_taps(exact.subspan(c * taps, taps), rounded.subspan(c * taps, taps));
      const std::int64_t channel = filter / group_filters * shape[1] + c;
      if (input_means.size() == input_scales.size())
        filters.bias[filter] -= error * scale * input_means[channel] / input_scales[channel];
    }
  }
  return filters;
}

Numbers reciprocals(Numbers numbers) {
  for (float& number : numbers) number = 1 / number;
  return numbers;
}

/// What a value's readers ask for.
struct Need {
  bool real = false;
  Ranges ranges;  ///< For each channel, the widest that a reader of Int8 wants. Empty if there is no such reader.
};

/// A value in the new graph, in either form or both.
struct Forms {
  Value* real = nullptr;
  Value* int8 = nullptr;
  Numbers scales;
};

class Quantisation {
 public:
  explicit Quantisation(const LayerPrecisions& layers) : layers_(layers) {}

  Graph run(const Graph& original) && {
    const std::vector<Node*> nodes = original.nodes();
    for (const Port& output : original.outputs()) needs_[output.value].real = true;
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const Node* node) { pass_needs_back(*node); });

    for (const Port& input : original.inputs()) forms_[input.value].real = graph_.add_input(input.name, *input.value);
    for (const Node* node : nodes) add(*node);
    for (const Port& output : original.outputs()) graph_.add_output(output.name, real(output.value));
    graph_.prune();
    return std::move(graph_);
  }

 private:
  const Int8Layer* int8_layer(const Node& node) const {
    const auto found = layers_.int8.find(node.name);
    return found != layers_.int8.end() && !found->second.input.empty() && can_read_int8(node) ? &found->second
                                                                                              : nullptr;
  }

  /// Null unless the node can take this input as Int8.
  const Ranges* ranges_for(const Node& node, int input) const {
    const Int8Layer* layer = int8_layer(node);
    if (layer == nullptr || (input != 0 && input != node.op.as<ops::Conv>()->residual())) return nullptr;
    const Ranges& ranges = input == 0 ? layer->input : layer->residual;
    if (ranges.size() > 1 && std::ssize(ranges) != node.inputs[input]->shape[1])
      fail<ModelError>("node '{}' has INT8 scales for {} channels, but reads {}; calibrate the model again", node.name,
                       ranges.size(), node.inputs[input]->shape[1]);
    return ranges.empty() ? nullptr : &ranges;
  }

  void widen(const Channel& channel, float range) {
    Ranges& ranges = needs_[channel.value].ranges;
    ranges.resize(channel.value->shape[1]);
    ranges[channel.number] = std::max(ranges[channel.number], range);
  }

  /// Whether the node is to work on bytes. If its result is needed as reals too, that is quantised instead.
  bool moves_bytes(const Node& node) {
    const Need& need = needs_[node.outputs[0]];
    return !need.real && !need.ranges.empty() && moves_channels(node);
  }

  void pass_needs_back(const Node& node) {
    if (moves_bytes(node)) {
      auto range = needs_[node.outputs[0]].ranges.begin();
      for (const Channel& origin : origins(node)) widen(origin, *range++);
      return;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Ranges* ranges = ranges_for(node, i);
      if (ranges == nullptr) needs_[node.inputs[i]].real = true;
      for (std::int64_t c = 0; ranges != nullptr && c < node.inputs[i]->shape[1]; ++c)
        widen({node.inputs[i], c}, (*ranges)[ranges->size() == 1 ? 0 : c]);
    }
  }

  /// A channel that nothing reads gets any scale.
  Numbers wanted_scales(const Value* value) {
    Numbers scales = needs_[value].ranges;
    scales.resize(value->shape[1]);
    for (float& scale : scales) scale = scale > 0 ? scale / kSteps : 1;
    return scales;
  }

  /// Null for a value that is only kept as Int8.
  Value* real(const Value* original) {
    Value*& value = forms_[original].real;
    if (value == nullptr && original->constant) value = graph_.add_constant(*original->constant);
    return value;
  }

  const Forms& with_int8(const Value* original) {
    Forms& forms = forms_[original];
    if (forms.int8 != nullptr) return forms;
    forms.scales = wanted_scales(original);
    Shape shape(original->rank() - 1, 1);
    shape[0] = original->shape[1];
    Value* factors = graph_.add_constant(Tensor::from(shape, reciprocals(forms.scales)));
    forms.int8 = graph_.add(quantising_map(), {real(original), factors});
    return forms;
  }

  Value* constant(const Numbers& numbers) { return graph_.add_constant(Tensor::from({std::ssize(numbers)}, numbers)); }

  void add(const Node& node) {
    graph_.name_new_nodes(node.name);
    Values inputs;
    for (const Value* input : node.inputs) inputs.push_back(real(input));
    if (node.op.is<ops::Conv>()) return add_conv(node, inputs);
    if (std::ranges::count(inputs, nullptr) == 0) {
      const Values outputs = graph_.add_node(node.op, inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) forms_[node.outputs[i]].real = outputs[i];
    }
    if (!moves_bytes(node)) return;
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = with_int8(node.inputs[i]).int8;
    Forms& moved = forms_[node.outputs[0]];
    moved.int8 = graph_.add(node.op, inputs);
    for (const Channel& origin : origins(node)) moved.scales.push_back(forms_[origin.value].scales[origin.number]);
  }

  /// `inputs` are the real ones. A depthwise layer and a residual take those if they exist: Int8 would save nothing.
  void add_conv(const Node& node, Values inputs) {
    ops::Conv conv = *node.op.as<ops::Conv>();
    const auto append = [&](const Numbers& numbers) {
      inputs.push_back(constant(numbers));
      return static_cast<int>(inputs.size()) - 1;
    };
    if (const Int8Layer* layer = int8_layer(node); layer != nullptr && !is_depthwise(node)) {
      const Forms& pictures = with_int8(node.inputs[0]);
      const Int8Filters filters = quantised_filters(node, pictures.scales, layer->input_means);
      inputs[0] = pictures.int8;
      inputs[1] = graph_.add_constant(filters.weights);
      inputs[2] = constant(filters.bias);
      conv.weight_scales = append(filters.scales);
    } else if (inputs[0] == nullptr) {
      inputs[0] = forms_[node.inputs[0]].int8;
      inputs[1] = graph_.add_constant(with_scales_folded(node, forms_[node.inputs[0]].scales));
    }
    if (const int residual = conv.residual(); residual >= 0 && inputs[residual] == nullptr) {
      inputs[residual] = forms_[node.inputs[residual]].int8;
      conv.residual_scales = append(forms_[node.inputs[residual]].scales);
    }

    const bool writes_int8 =
        !conv.keeps_fp32 && std::ranges::none_of(node.outputs, [&](const Value* part) { return needs_[part].real; });
    if (writes_int8) {
      Numbers scales;
      for (const Value* part : node.outputs)
        std::ranges::copy(forms_[part].scales = wanted_scales(part), std::back_inserter(scales));
      conv.output_factors = append(reciprocals(scales));
    }
    const Values outputs = graph_.add_node(conv, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      (writes_int8 ? forms_[node.outputs[i]].int8 : forms_[node.outputs[i]].real) = outputs[i];
  }

  const LayerPrecisions& layers_;
  Graph graph_;
  std::unordered_map<const Value*, Need> needs_;
  std::unordered_map<const Value*, Forms> forms_;
};

}  // namespace

Fusions fusions_for(const LayerPrecisions* layers, Fusions fusions) {
  constexpr std::int64_t kAlignedBytes = 16;
  if (layers != nullptr && !layers->int8.empty()) fusions.split_unit = kAlignedBytes;
  return fusions;
}

bool is_depthwise(const Node& conv) {
  const std::int64_t groups = conv.op.as<ops::Conv>()->groups;
  return groups > 1 && groups == conv.inputs[0]->shape[1] && groups == conv.inputs[1]->shape[0];
}

bool can_read_int8(const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->keeps_fp32 || !node.inputs[1]->constant || !node.inputs[2]->constant) return false;
  // A first layer reads the picture as it is. Its few channels would leave the tensor cores idle.
  return node.inputs[0]->shape[1] > kStemChannels && node.inputs[1]->constant->size() > 0;
}

void quantise(Graph& graph, const LayerPrecisions* layers) {
  if (layers == nullptr || layers->int8.empty()) return;
  graph = Quantisation(*layers).run(graph);
  rewrite(graph, {rules::slice_before_map, rules::merge_maps});
}

double multiply_adds(const Node& node) {
  double elements = 0;
  for (const Value* output : node.outputs) elements += static_cast<double>(element_count(output->shape));
  if (node.op.is<ops::Conv>()) {
    const Shape& weights = node.inputs[1]->shape;
    return elements * static_cast<double>(weights[1] * weights[2] * weights[3]);
  }
  if (node.op.is<ops::MatMul>()) return elements * static_cast<double>(node.inputs[0]->shape.back());
  if (!node.op.is<ops::Attention>()) return 0;
  const auto keys = static_cast<double>(node.inputs[2]->shape[2]);
  return keys * (static_cast<double>(element_count(node.inputs[0]->shape)) + elements);
}

}  // namespace lobula
