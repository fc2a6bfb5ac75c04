// Each channel of an activation has its own scale and zero. A layer folds those of its input into its weights and
// bias, so parts with different ones can be joined, cut, pooled and repeated as plain bytes.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "base/fail.h"
#include "graph/build.h"
#include "graph/ops/conv.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"
#include "graph/ops/views.h"
#include "passes/precision/conversions.h"
#include "passes/precision/filters.h"
#include "passes/precision/layers.h"
#include "passes/rules/rules.h"

namespace lobula {
namespace {

constexpr std::int64_t kStemChannels = 4;
constexpr float kLowestByte = -128;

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

Numbers reciprocals(Numbers numbers) {
  for (float& number : numbers) number = 1 / number;
  return numbers;
}

/// Whether the layer sums scaled bytes and ends in a ReLU, whose 0 is the lowest byte of each channel.
bool saturates_as_relu(const ops::Conv& conv, const Int8Coding& output) {
  const std::size_t steps = conv.residual_scales >= 0 ? 2 : 1;
  return conv.weight_scales >= 0 && conv.epilogue.size() == steps &&
         conv.epilogue.back().function == ops::Function::Relu &&
         std::ranges::all_of(output.zeros, [](float zero) { return zero == kLowestByte; });
}

bool all_zero(const Numbers& numbers) {
  return std::ranges::all_of(numbers, [](float number) { return number == 0; });
}

std::int64_t widest_pad(const ops::Window& window) {
  return std::max(std::ranges::max(window.pad_before), std::ranges::max(window.pad_after));
}

/// What a channel's bytes must cover. An infinite floor asks for a zero of 0.
struct Extent {
  float range = 0;
  float floor = 0;
};

/// What a value's readers ask for.
struct Need {
  bool real = false;
  /// For each channel, the widest that a reader of Int8 wants. Empty with no such reader.
  std::vector<Extent> extents;
};

/// A value in the new graph, in either form or both.
struct Forms {
  Value* real = nullptr;
  Value* int8 = nullptr;
  Int8Coding coding;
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

  bool writes_int8(const Node& conv) {
    return !conv.op.as<ops::Conv>()->keeps_fp32 &&
           std::ranges::none_of(conv.outputs, [&](const Value* part) { return needs_[part].real; });
  }

  /// For an input that ranges_for() has. Infinite where the layer cannot take a zero back for next to nothing.
  float floor_for(const Node& node, int input) {
    const ops::Conv& conv = *node.op.as<ops::Conv>();
    // A GPU keeps a bias for each way in which a window can overlap the padding.
    if (input == 0) return is_depthwise(node) || widest_pad(conv.window) > 1 ? INFINITY : int8_layer(node)->input_floor;
    const bool folds =
        conv.epilogue.front().operand == input || (conv.epilogue.back().operand == input && writes_int8(node));
    return folds ? int8_layer(node)->residual_floor : INFINITY;
  }

  void widen(const Channel& channel, const Extent& wanted) {
    std::vector<Extent>& extents = needs_[channel.value].extents;
    extents.resize(channel.value->shape[1]);
    Extent& extent = extents[channel.number];
    extent = {std::max(extent.range, wanted.range), std::max(extent.floor, wanted.floor)};
  }

  /// Whether the node is to work on bytes. If its result is needed as reals too, that is quantised instead.
  bool moves_bytes(const Node& node) {
    const Need& need = needs_[node.outputs[0]];
    return !need.real && !need.extents.empty() && moves_channels(node);
  }

  void pass_needs_back(const Node& node) {
    if (moves_bytes(node)) {
      auto extent = needs_[node.outputs[0]].extents.begin();
      for (const Channel& origin : origins(node)) widen(origin, *extent++);
      return;
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Ranges* ranges = ranges_for(node, i);
      if (ranges == nullptr) {
        needs_[node.inputs[i]].real = true;
        continue;
      }
      const float floor = floor_for(node, i);
      for (std::int64_t c = 0; c < node.inputs[i]->shape[1]; ++c)
        widen({node.inputs[i], c}, {(*ranges)[ranges->size() == 1 ? 0 : c], floor});
    }
  }

  /// A channel that nothing reads gets any scale.
  Int8Coding wanted_coding(const Value* value) {
    std::vector<Extent> extents = needs_[value].extents;
    extents.resize(value->shape[1]);
    Int8Coding coding;
    for (const auto& [range, floor] : extents) {
      const float below = std::min(floor, range);
      const float scale = coding.scales.emplace_back(range > 0 ? std::midpoint(range, below) / kInt8Steps : 1);
      coding.zeros.push_back(floor == 0 ? kLowestByte : std::round((below - range) / 2 / scale));
    }
    return coding;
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
    forms.coding = wanted_coding(original);
    Shape shape(original->rank() - 1, 1);
    shape[0] = original->shape[1];
    Value* factors = graph_.add_constant(Tensor::from(shape, reciprocals(forms.coding.scales)));
    Value* offsets = graph_.add_constant(Tensor::from(shape, forms.coding.zeros));
    forms.int8 = graph_.add(quantising_map(), {real(original), factors, offsets});
    return forms;
  }

  Value* constant(const Numbers& numbers) { return graph_.add_constant(Tensor::from({std::ssize(numbers)}, numbers)); }

  int append(Values& inputs, const Numbers& numbers) {
    inputs.push_back(constant(numbers));
    return static_cast<int>(inputs.size()) - 1;
  }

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
    for (const Channel& origin : origins(node)) {
      const Int8Coding& coding = forms_[origin.value].coding;
      moved.coding.scales.push_back(coding.scales[origin.number]);
      moved.coding.zeros.push_back(coding.zeros[origin.number]);
    }
  }

  /// `inputs` are the real ones. A depthwise layer and a residual take those if they exist: Int8 would save nothing.
  void add_conv(const Node& node, Values inputs) {
    ops::Conv conv = *node.op.as<ops::Conv>();
    if (const Int8Layer* layer = int8_layer(node); layer != nullptr && !is_depthwise(node)) {
      const Forms& pictures = with_int8(node.inputs[0]);
      const Int8Filters filters = quantised_filters(node, pictures.coding, layer->input_means);
      inputs[0] = pictures.int8;
      inputs[1] = graph_.add_constant(filters.weights);
      inputs[2] = constant(filters.bias);
      conv.weight_scales = append(inputs, filters.scales);
      if (widest_pad(conv.window) > 0 && !all_zero(pictures.coding.zeros))
        conv.pad_values = append(inputs, pictures.coding.zeros);
    } else if (inputs[0] == nullptr) {
      inputs[0] = forms_[node.inputs[0]].int8;
      inputs[1] = graph_.add_constant(with_scales_folded(node, forms_[node.inputs[0]].coding.scales));
    }

    const bool as_int8 = writes_int8(node);
    Int8Coding output;
    for (std::size_t i = 0; as_int8 && i < node.outputs.size(); ++i) {
      const Int8Coding& part = forms_[node.outputs[i]].coding = wanted_coding(node.outputs[i]);
      std::ranges::copy(part.scales, std::back_inserter(output.scales));
      std::ranges::copy(part.zeros, std::back_inserter(output.zeros));
    }
    if (const int residual = conv.residual(); residual >= 0 && inputs[residual] == nullptr)
      read_int8_residual(forms_[node.inputs[residual]], conv, inputs, output);
    if (as_int8 && saturates_as_relu(conv, output)) {
      count_in_steps(output, conv, inputs);
    } else if (as_int8) {
      conv.output_factors = append(inputs, reciprocals(output.scales));
      if (!all_zero(output.zeros)) conv.output_offsets = append(inputs, output.zeros);
    }

    const Values outputs = graph_.add_node(conv, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      (as_int8 ? forms_[node.outputs[i]].int8 : forms_[node.outputs[i]].real) = outputs[i];
  }

  /// Drops the last ReLU, and moves the output's coding into the numbers that the layer applies anyway.
  void count_in_steps(const Int8Coding& output, ops::Conv& conv, Values& inputs) {
    for (const int input : {2, conv.weight_scales, conv.residual_scales}) {
      if (input < 0) continue;
      Numbers numbers = numbers_in(inputs[input]);
      for (std::size_t c = 0; c < numbers.size(); ++c)
        numbers[c] = numbers[c] / output.scales[c] + (input == 2 ? output.zeros[c] : 0);
      inputs[input] = constant(numbers);
    }
    conv.epilogue.pop_back();
    conv.counts_steps = true;
  }

  /// What its zeros add comes off the bias if it is added first, and otherwise off the output's zeros.
  void read_int8_residual(const Forms& residual, ops::Conv& conv, Values& inputs, Int8Coding& output) {
    const auto& [scales, zeros] = residual.coding;
    inputs[conv.residual()] = residual.int8;
    conv.residual_scales = append(inputs, scales);
    if (conv.epilogue.front().operand != conv.residual()) {
      for (std::size_t c = 0; c < output.zeros.size(); ++c) output.zeros[c] -= zeros[c] * scales[c] / output.scales[c];
      return;
    }
    Numbers bias = numbers_in(inputs[2]);
    for (std::size_t c = 0; c < bias.size(); ++c) bias[c] -= zeros[c] * scales[c];
    inputs[2] = constant(bias);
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
  return conv.op.as<ops::Conv>()->is_depthwise(conv.inputs[0]->shape[1], conv.inputs[1]->shape[0]);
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
