#include "import/tensor_ranges.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <sstream>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "import/instantiate.h"

namespace lobula {
namespace {

using Producers = std::map<std::string, const NetworkNode*>;

bool is_one_of(const NetworkNode* node, std::initializer_list<std::string_view> types) {
  return node != nullptr && !node->inputs.empty() && std::ranges::count(types, node->type) > 0;
}

bool is_layer(const NetworkNode* node) { return is_one_of(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"}); }

bool is_usable(float range) { return std::isnormal(range) && range > 0; }

Producers producers_in(const Network& network) {
  Producers producers;
  for (const NetworkNode& node : network.nodes)
    for (const std::string& output : node.outputs) producers[output] = &node;
  return producers;
}

/// The tensors that depend on no input, and "", which stands for one that is left out.
std::set<std::string> constants_in(const Network& network) {
  std::set<std::string> constants{""};
  for (const auto& weight : network.weights) constants.insert(weight.first);
  for (const NetworkNode& node : network.nodes)
    if (std::ranges::all_of(node.inputs, [&](const std::string& input) { return constants.contains(input); }))
      constants.insert(node.outputs.begin(), node.outputs.end());
  return constants;
}

/// The least and the greatest real number that a quantiser passes.
struct Interval {
  float low = 0;
  float high = 0;
};

/// Exporters spell scales and zero points as weights, Constants and Casts, so they are computed as a network.
std::vector<Interval> intervals_of(const std::vector<const NetworkNode*>& quantisers, const Network& network) {
  Network parameters{
      .source = network.source, .opset = network.opset, .weights = network.weights, .nodes = network.nodes};
  const auto has_zero_point = [](const NetworkNode* node) {
    return node->inputs.size() > 2 && !node->inputs[2].empty();
  };
  for (const NetworkNode* node : quantisers) {
    parameters.outputs.push_back({node->inputs[1]});
    parameters.outputs.push_back({node->inputs[has_zero_point(node) ? 2 : 1]});
  }
  const Graph graph = instantiate(parameters, {});

  std::vector<Interval> intervals;
  auto output = graph.outputs().begin();
  for (const NetworkNode* node : quantisers) {
    const Tensor scales = (output++)->value->constant.value().cast(DataType::Float32);
    const Tensor given = (output++)->value->constant.value();
    const Tensor zeros =
        has_zero_point(node) ? given.cast(DataType::Float32) : Tensor(DataType::Float32, scales.shape());
    constexpr std::int64_t kOnnxInt8 = 3;
    const auto named = node->attributes.find("output_dtype");
    const auto* code = named != node->attributes.end() ? std::get_if<std::int64_t>(&named->second) : nullptr;
    const bool is_signed = given.type() == DataType::Int8 || (code != nullptr && *code == kOnnxInt8);
    const float lowest = is_signed ? -128 : 0;
    Interval& interval = intervals.emplace_back();
    for (std::size_t i = 0; i < std::min(scales.size(), zeros.size()); ++i) {
      interval.low = std::min(interval.low, (lowest - zeros.values<float>()[i]) * scales.values<float>()[i]);
      interval.high = std::max(interval.high, (lowest + 255 - zeros.values<float>()[i]) * scales.values<float>()[i]);
    }
  }
  return intervals;
}

/// Makes `node` clip its one input.
void make_clip(NetworkNode& node, const Interval& interval, Network& network) {
  node.type = "Clip";
  for (const auto& [bound, value] : {std::pair{"min", interval.low}, {"max", interval.high}}) {
    if (network.opset < 11) {
      node.attributes[bound] = value;
    } else {
      node.inputs.push_back(fmt::format("{} (quantiser's {})", node.outputs[0], bound));
      network.weights[node.inputs.back()] = Tensor::from<float>({}, {value});
    }
  }
}

}  // namespace

TensorRanges read_calibration_cache(const std::filesystem::path& path) {
  const std::string text = read_file(path, limits::kLabelFileBytes);
  std::istringstream lines{std::string(without_byte_order_mark(text))};
  TensorRanges ranges;
  bool has_header = false;
  std::string whole_line;
  for (int number = 1; std::getline(lines, whole_line); ++number) {
    const std::string_view line = trimmed(whole_line);
    if (line.empty() || line.starts_with('#')) continue;
    if (!has_header) {
      has_header = line.starts_with("TRT-");
      if (!has_header) break;
      continue;
    }
    const std::size_t colon = line.rfind(':');  // Names hold colons too.
    const std::string_view digits = colon == std::string_view::npos ? "" : trimmed(line.substr(colon + 1));
    std::uint32_t bits = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    if (error != std::errc{} || end != digits.data() + digits.size())
      fail<InputError>(
          "{}: line {} is not a tensor's name, a colon and up to 8 hexadecimal digits; copy the cache again",
          path.string(), number);
    ranges[std::string(line.substr(0, colon))] = 127 * std::bit_cast<float>(bits);
  }
  if (!has_header)
    fail<InputError>(
        "{}: is not a TensorRT calibration cache, which is UTF-8 text that starts with \"TRT-\"; give such a file, or "
        "a "
        "folder of pictures",
        path.string());
  return ranges;
}

TensorRanges take_quantisers(Network& network) {
  Producers producers = producers_in(network);
  const std::set<std::string> constants = constants_in(network);
  const auto is_constant = [&](const std::string& name) { return constants.contains(name); };
  std::vector<NetworkNode*> dequantisers;
  std::vector<const NetworkNode*> quantisers;
  for (NetworkNode& node : network.nodes) {
    if (!is_one_of(&node, {"DequantizeLinear"}) || node.outputs.size() != 1 || is_constant(node.inputs[0])) continue;
    const NetworkNode* from = producers[node.inputs[0]];
    if (!is_one_of(from, {"QuantizeLinear"}) || from->inputs.size() < 2 || from->inputs[1].empty()) continue;
    if (!std::all_of(from->inputs.begin() + 1, from->inputs.end(), is_constant)) continue;
    dequantisers.push_back(&node);
    quantisers.push_back(from);
  }
  if (quantisers.empty()) return {};

  TensorRanges ranges;
  const std::vector<Interval> intervals = intervals_of(quantisers, network);
  for (std::size_t i = 0; i < quantisers.size(); ++i) {
    const auto [low, high] = intervals[i];
    const std::string& source = quantisers[i]->inputs[0];
    NetworkNode& node = *dequantisers[i];
    node = {"Identity", node.name, {source}, node.outputs};
    // Exporters drop a Relu or a Clip that the quantiser after it makes needless.
    if (low == 0 && (is_layer(producers[source]) || is_one_of(producers[source], {"Add", "BatchNormalization"})))
      make_clip(node, intervals[i], network);
    ranges[node.outputs[0]] = std::max(high, -low / 128 * 127);
  }
  return ranges;
}

std::map<std::string, Int8Layer> layers_reading(const TensorRanges& ranges, const Network& network) {
  const auto widen = [&](Ranges& widest, const std::string& tensor) {
    const auto found = ranges.find(tensor);
    if (found != ranges.end() && is_usable(found->second))
      widest = {std::max(found->second, widest.empty() ? 0 : widest[0])};
  };
  std::map<std::string, Int8Layer> layers;
  std::map<std::string, Int8Layer*> finishing;  // By tensor: the layer whose epilogue can compute it.
  for (const NetworkNode& node : network.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    if (is_layer(&node)) {
      widen((finishing[node.outputs[0]] = &layers[node.name])->input, node.inputs[0]);
    } else if (node.type == "Add" && node.inputs.size() == 2) {
      for (int side = 0; side < 2; ++side)
        if (Int8Layer* layer = finishing[node.inputs[side]]) widen(layer->residual, node.inputs[1 - side]);
    } else {
      finishing[node.outputs[0]] = finishing[node.inputs[0]];
    }
  }
  std::erase_if(layers, [](const auto& layer) { return layer.second.input.empty(); });
  return layers;
}

}  // namespace lobula
