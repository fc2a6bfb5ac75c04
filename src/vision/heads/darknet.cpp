// Networks that end at the raw grids of Darknet's [yolo] and [region] layers, and Caffe's SSD. Their importers put what
// the last layers said into the metadata.
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/build.h"
#include "graph/ops/reductions.h"
#include "graph/suppress.h"
#include "import/yolo_grids.h"
#include "vision/description/python_literal.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

using ops::Function;
using Activation = YoloGrid::Activation;

float to_real(std::string_view text) {
  float number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{} || !std::isfinite(number))
    fail<ModelError>("'{:.20}' in the metadata is not a number", text);
  return number;
}

std::int64_t to_count(std::string_view text) {
  return static_cast<std::int64_t>(std::clamp<float>(to_real(text), 1, limits::kClasses));
}

/// The finest first. Anchors in a YAML description replace the cfg's.
std::vector<YoloGrid> read_grids(const Metadata& metadata) {
  if (!metadata.values.contains(kYoloGridsKey)) return {};
  std::vector<YoloGrid> grids;
  for (const PythonLiteral& item : parse_python_literal(metadata.values.at(kYoloGridsKey)).items) {
    const auto member = [&](const char* name) -> const PythonLiteral& {
      if (item.find(name) == nullptr) fail<ModelError>("its metadata '{}' has no {}", kYoloGridsKey, name);
      return *item.find(name);
    };
    const auto* activation = std::ranges::find(kYoloActivations, member("activation").text);
    if (activation == kYoloActivations.end()) return {};
    YoloGrid grid{.classes = to_count(member("classes").text),
                  .scale_x_y = to_real(member("scale_x_y").text),
                  .activation = static_cast<Activation>(activation - kYoloActivations.begin())};
    for (const PythonLiteral& side : member("anchors").items) grid.anchors.push_back(to_real(side.text));
    if (grids.size() < metadata.anchors.size()) grid.anchors = metadata.anchors[grids.size()];
    grids.push_back(std::move(grid));
  }
  return grids;
}

/// An output, and how it comes to [n, h, w, anchors, 5 + classes].
struct Match {
  YoloGrid grid;
  Value* output = nullptr;
  Shape split;  ///< The output's shape with anchors and fields on axes of their own.
  std::vector<int> order;

  std::int64_t candidates() const { return element_count(split) / split[0] / (5 + grid.classes); }
};

/// Darknet's own order of axes, then those of the ports to TensorFlow and PyTorch.
std::optional<Match> match(const YoloGrid& grid, Value* output, std::int64_t n) {
  const std::int64_t anchors = std::ssize(grid.anchors) / 2;
  const std::int64_t fields = 5 + grid.classes;
  const Shape& shape = output->shape;
  const auto is = [&](const Shape& wanted) { return Evidence::has_shape(output, wanted); };
  if (output->type != DataType::Float32) return std::nullopt;
  if (is({n, anchors * fields, -1, -1}))
    return Match{grid, output, {n, anchors, fields, shape[2], shape[3]}, {0, 3, 4, 1, 2}};
  if (is({n, -1, -1, anchors * fields}) || is({n, -1, -1, anchors, fields}))
    return Match{grid, output, {n, shape[1], shape[2], anchors, fields}, {0, 1, 2, 3, 4}};
  if (is({n, anchors, -1, -1, fields})) return Match{grid, output, shape, {0, 2, 3, 1, 4}};
  return std::nullopt;
}

/// Outputs may come in any order: each grid takes the largest that is left.
std::vector<Match> match_all(const Evidence& evidence) {
  const std::vector<YoloGrid> grids = read_grids(evidence.metadata);
  if (grids.size() != evidence.outputs.size()) return {};
  std::vector<Match> matches;
  for (const YoloGrid& grid : grids) {
    std::optional<Match> best;
    for (const Port& output : evidence.outputs) {
      if (std::ranges::count(matches, output.value, &Match::output) > 0) continue;
      const std::optional<Match> next = match(grid, output.value, evidence.batch);
      if (next && (!best || next->candidates() > best->candidates())) best = next;
    }
    if (!best || grid.classes != grids[0].classes) return {};
    matches.push_back(*best);
  }
  return matches;
}

std::optional<Layout> measure_grids(const Evidence& evidence) {
  const std::vector<Match> matches = match_all(evidence);
  if (matches.empty()) return std::nullopt;
  Layout layout{.classes = matches[0].grid.classes, .certain = true};
  for (const Match& one : matches) layout.candidates += one.candidates();
  return layout;
}

/// [n, candidates, 5 + classes] of centre, size, objectness and scores.
Value* decode_grid(Graph& graph, const Match& match, Size size) {
  const YoloGrid& grid = match.grid;
  Value* raw = transpose(graph, reshape(graph, match.output, match.split), match.order);
  const std::int64_t rows = raw->shape[1];
  const std::int64_t columns = raw->shape[2];
  const std::array cell{static_cast<float>(size.width) / columns, static_cast<float>(size.height) / rows};
  const bool region = grid.activation == Activation::RegionSoftmax || grid.activation == Activation::RegionLinear;
  const bool squared = grid.activation == Activation::Squared || grid.activation == Activation::LogisticSquared;

  std::vector<float> origins;
  for (std::int64_t i = 0; i < rows * columns * 2; ++i)
    origins.push_back(((i % 2 == 0 ? i / 2 % columns : i / 2 / columns) - (grid.scale_x_y - 1) / 2) * cell.at(i % 2));
  std::vector<float> anchors;
  for (std::int64_t i = 0; i < raw->shape[3] * 2; ++i)
    anchors.push_back(grid.anchors[i] * (region ? cell.at(i % 2) : squared ? 4 : 1));
  const auto table = [&](const Shape& shape, const std::vector<float>& values) {
    return graph.add_constant(Tensor::from(shape, values));
  };
  const auto field = [&](std::int64_t first, std::int64_t count) { return slice(graph, raw, 4, first, count); };
  const auto unit = [&](std::int64_t first, std::int64_t count) {
    return grid.activation == Activation::Squared ? field(first, count)
                                                  : apply(graph, Function::Sigmoid, {field(first, count)});
  };

  Value* within =
      apply(graph, Function::Mul, {unit(0, 2), table({2}, {cell[0] * grid.scale_x_y, cell[1] * grid.scale_x_y})});
  Value* root = squared ? unit(2, 2) : nullptr;
  Value* growth = squared ? apply(graph, Function::Mul, {root, root}) : apply(graph, Function::Exp, {field(2, 2)});
  Values parts{apply(graph, Function::Add, {within, table({rows, columns, 1, 2}, origins)}),
               apply(graph, Function::Mul, {growth, table({raw->shape[3], 2}, anchors)}),
               unit(4, region ? 1 : 1 + grid.classes)};
  if (grid.activation == Activation::RegionLinear) parts.push_back(field(5, grid.classes));
  if (grid.activation == Activation::RegionSoftmax)
    parts.push_back(graph.add(ops::Softmax{4}, {field(5, grid.classes)}));
  return reshape(graph, concat(graph, parts, 4), {raw->shape[0], match.candidates(), raw->shape[4]});
}

Decoded decode_grids(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Values grids;
  for (const Match& one : match_all(decoding.evidence))
    grids.push_back(decode_grid(graph, one, decoding.evidence.size));
  Value* rows = concat(graph, grids, 1);
  return {graph.add(ops::DecodeBoxes{}, {slice(graph, rows, 2, 0, 4), slice(graph, rows, 2, 5, decoding.layout.classes),
                                         slice(graph, rows, 2, 4, 1)})};
}

std::optional<Layout> measure_ssd(const Evidence& evidence) {
  const Value* boxes = evidence.find("/boxes");
  const Value* scores = evidence.find("/scores");
  if (evidence.metadata.head != "caffe-ssd" || !Evidence::has_shape(boxes, {evidence.batch, -1, 4}) ||
      !Evidence::has_shape(scores, {evidence.batch, boxes->shape[1], -1}) || scores->shape[2] < 2)
    return std::nullopt;
  return Layout{.candidates = boxes->shape[1] * (scores->shape[2] - 1), .classes = scores->shape[2], .certain = true};
}

/// Each class takes its own best priors, so one box may have several labels.
Decoded decode_ssd(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const Evidence& evidence = decoding.evidence;
  const Metadata& metadata = evidence.metadata;
  // One more than is reported, so that the pipeline's own suppression sees an overflow.
  ops::Nms nms{.capacity = metadata.max_detections.value_or(limits::kDetections) + 1};
  if (metadata.values.contains("caffe.top_k")) nms.entrants = to_count(metadata.values.at("caffe.top_k"));
  const Values kept = suppress_each_class(graph, nms, to_pixels(decoding, evidence.find("/boxes")),
                                          slice(graph, evidence.find("/scores"), 2, 1, decoding.layout.classes - 1),
                                          decoding.thresholds);
  return {slice(graph, kept[0], 2, 0, 6)};
}

constexpr std::array kHeads{
    Head{.name = "darknet",
         .task = "detect",
         .outputs = "one output of N x anchors * (5 + classes) x H x W for each [yolo] or [region] of its --cfg",
         .preprocessing = {.resize = kUnitStretch.resize, .fill = 127, .scale = kUnitStretch.scale},
         .usual_size = {416, 416},
         .conf = 0.25F,
         .iou = 0.45F,
         .measure = measure_grids,
         .decode = decode_grids},
    Head{.name = "caffe-ssd",
         .task = "detect",
         .outputs = "the DetectionOutput layer of a Caffe model",
         .preprocessing = kCaffeStretch,
         .usual_size = {300, 300},
         .conf = 0.25F,
         .iou = 0.45F,
         .first_class = 1,
         .measure = measure_ssd,
         .decode = decode_ssd}};

}  // namespace

std::span<const Head> darknet_and_caffe_heads() { return kHeads; }

}  // namespace lobula
