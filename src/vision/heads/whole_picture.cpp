// Networks that find no objects: classifiers, and those that give a value for each pixel.
#include <cmath>

#include "base/arithmetic.h"
#include "graph/ops/gather.h"
#include "graph/ops/map.h"
#include "graph/ops/reductions.h"
#include "graph/ops/views.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

using Resize = Preprocessing::Resize;

std::optional<Layout> measure_scores(const Evidence& evidence) {
  const Value* scores = evidence.outputs[0].value;
  const bool fits = has_reals(scores, {evidence.batch, -1}) || has_reals(scores, {evidence.batch, -1, 1, 1});
  if (evidence.outputs.size() != 1 || !fits || scores->shape[1] < 2) return std::nullopt;
  return Layout{.classes = scores->shape[1]};
}

std::optional<Layout> measure_ultralytics(const Evidence& evidence) {
  std::optional<Layout> layout = measure_scores(evidence);
  if (layout) layout->certain = evidence.metadata.task == "classify";
  return layout;
}

/// Whether the network ends with a softmax or a sigmoid of its own.
bool is_probability(const Value* value) {
  for (; value->producer != nullptr; value = value->producer->inputs.at(0)) {
    const Op& op = value->producer->op;
    const auto* map = op.as<ops::Map>();
    const ops::Function last = map != nullptr ? map->terms.back().function : ops::Function::Constant;
    if (op.is<ops::Softmax>() || last == ops::Function::Sigmoid) return true;
    if (!op.is<ops::Reshape, ops::Transpose>() && last != ops::Function::Cast) break;
  }
  return false;
}

template <bool kMayBeLogits>
Decoded decode_scores(const Decoding& decoding) {
  Value* scores = reshape(decoding.graph, decoding.output(0), {decoding.evidence.batch, decoding.layout.classes});
  if (kMayBeLogits && !is_probability(decoding.output(0))) scores = decoding.graph.add(ops::Softmax{1}, {scores});
  return {.class_scores = scores};
}

std::optional<Layout> measure_ranked(const Evidence& evidence) {
  if (evidence.outputs.size() != 1 || !has_reals(evidence.outputs[0].value, {evidence.batch, -1, 2}))
    return std::nullopt;
  return Layout{.certain = evidence.outputs[0].name == "topk"};
}

Decoded decode_ranked(const Decoding& decoding) { return {.class_scores = decoding.output(0)}; }

/// Whether the two axes from `axis` are the input's height and width, or those at a stride of up to 8.
bool spans_input(const Value* map, int axis, Size size) {
  return std::ranges::any_of(std::array{1, 2, 4, 8}, [&](int stride) {
    return map->shape[axis] == ceil_div(size.height, stride) && map->shape[axis + 1] == ceil_div(size.width, stride);
  });
}

/// The axis of the first output that has a pixel's values: 1 or 3, or 0 if it has none. Other outputs may only be
/// further maps, such as those of an auxiliary loss.
std::optional<int> channel_axis(const Evidence& evidence) {
  const Value* map = evidence.outputs[0].value;
  const auto is_alike = [&](const Port& output) { return output.value->shape == map->shape; };
  if (map->rank() < 3 || map->rank() > 4 || map->shape[0] != evidence.batch ||
      !std::ranges::all_of(evidence.outputs, is_alike))
    return std::nullopt;
  if (map->rank() == 4 && spans_input(map, 2, evidence.size)) return 1;
  if (spans_input(map, 1, evidence.size)) return map->rank() == 4 ? 3 : 0;
  return std::nullopt;
}

/// The first output as [n, channels, h, w].
Value* channels_first(const Decoding& decoding) {
  Value* map = decoding.output(0);
  const int axis = channel_axis(decoding.evidence).value();
  if (axis == 0) return reshape(decoding.graph, map, {map->shape[0], 1, map->shape[1], map->shape[2]});
  return axis == 3 ? transpose(decoding.graph, map, {0, 3, 1, 2}) : map;
}

Value* sole_channel(Graph& graph, Value* map) {
  return reshape(graph, map, {map->shape[0], map->shape[2], map->shape[3]});
}

/// Linearly, between the centres of pixels.
Value* enlarge(Graph& graph, Value* x, int axis, std::int64_t size) {
  const std::int64_t from = x->shape[axis];
  if (from == size) return x;
  std::vector<std::int32_t> positions;
  std::vector<float> weights;
  for (std::int64_t i = 0; i < size; ++i) {
    const double at = std::clamp((i + 0.5) * from / size - 0.5, 0.0, from - 1.0);
    const auto before = static_cast<std::int32_t>(at);
    positions.insert(positions.end(), {before, std::min<std::int32_t>(before + 1, from - 1)});
    weights.insert(weights.end(), {static_cast<float>(before + 1 - at), static_cast<float>(at - before)});
  }
  return graph.add(ops::Resample{axis}, {x, graph.add_constant(Tensor::from({size, 2}, positions)),
                                         graph.add_constant(Tensor::from({size, 2}, weights))});
}

std::optional<Layout> measure_semantic(const Evidence& evidence) {
  const std::optional<int> axis = channel_axis(evidence);
  if (!axis) return std::nullopt;
  const Value* map = evidence.outputs[0].value;
  const std::int64_t channels = *axis == 0 ? 1 : map->shape[*axis];
  if ((channels > 1) != (map->type == DataType::Float32)) return std::nullopt;
  return Layout{.classes = channels > 1 ? channels : 0};
}

std::optional<Layout> measure_yolo_semantic(const Evidence& evidence) {
  std::optional<Layout> layout = measure_semantic(evidence);
  if (!layout) return std::nullopt;
  layout->certain = evidence.metadata.task == "semantic";
  // A model of one class gives 1 on it, and 0 elsewhere.
  if (const std::vector<std::string>& labels = evidence.metadata.labels; labels.size() == 1)
    layout->labels = {"background", labels[0]};
  return layout;
}

Decoded decode_semantic(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Value* map = channels_first(decoding);
  if (decoding.layout.classes > 0) {
    // Choosing at a coarse stride would leave steps along every border.
    const Size size = decoding.evidence.size;
    map = enlarge(graph, enlarge(graph, map, 3, size.width), 2, size.height);
    map = graph.add(ops::Reduce{ops::Reduce::Kind::ArgMax, 1}, {map});
  }
  return {.class_map = sole_channel(graph, map)};
}

std::optional<Layout> measure_matte(const Evidence& evidence) {
  const std::optional<int> axis = channel_axis(evidence);
  const Value* map = evidence.outputs[0].value;
  if (!axis || map->type != DataType::Float32 || (*axis != 0 && map->shape[*axis] != 1)) return std::nullopt;
  return Layout{};
}

Decoded decode_matte(const Decoding& decoding) {
  return {.matte = sole_channel(decoding.graph, channels_first(decoding))};
}

/// MODNet was trained with a shorter side of 512.
Size modnet_size(Size picture) {
  constexpr int kShorter = 512;
  constexpr int kStep = 64;
  const double aspect = 1.0 * std::max(picture.width, picture.height) / std::min(picture.width, picture.height);
  const int longer = static_cast<int>(std::lround(kShorter * std::min(aspect, 2.0) / kStep)) * kStep;
  return picture.width >= picture.height ? Size{longer, kShorter} : Size{kShorter, longer};
}

constexpr Preprocessing cropped(Preprocessing pre, float fraction) {
  pre.resize = Resize::Crop;
  pre.crop_fraction = fraction;
  return pre;
}

constexpr float kHalfRange = 127.5F;

constexpr std::array kHeads{Head{.name = "yolov8-cls",
                                 .task = "classify",
                                 .outputs = "one output of N x classes",
                                 .preprocessing = cropped(kUnitStretch, 1),
                                 .usual_size = {224, 224},
                                 .measure = measure_ultralytics,
                                 .decode = decode_scores<false>},
                            Head{.name = "classifier",
                                 .task = "classify",
                                 .outputs = "one output of N x classes",
                                 .preprocessing = cropped(kImageNetStretch, 0.875F),
                                 .usual_size = {224, 224},
                                 .measure = measure_scores,
                                 .decode = decode_scores<true>},
                            Head{.name = "caffe-classifier",
                                 .task = "classify",
                                 .outputs = "one output of N x classes",
                                 .preprocessing = kCaffeStretch,
                                 .usual_size = {224, 224},
                                 .measure = measure_scores,
                                 .decode = decode_scores<true>},
                            Head{.name = "trtyolo-cls",
                                 .task = "classify",
                                 .outputs = "one output of N x best classes x 2",
                                 .preprocessing = cropped(kUnitStretch, 1),
                                 .usual_size = {224, 224},
                                 .measure = measure_ranked,
                                 .decode = decode_ranked},
                            Head{.name = "semantic",
                                 .task = "semantic",
                                 .outputs = "scores of N x classes x H x W, or whole numbers of N x H x W",
                                 .preprocessing = kImageNetStretch,
                                 .usual_size = {512, 512},
                                 .measure = measure_semantic,
                                 .decode = decode_semantic},
                            Head{.name = "yolo26-sem",
                                 .task = "semantic",
                                 .outputs = "whole numbers of N x H x W, or scores of N x classes x H x W",
                                 .preprocessing = kYoloLetterbox,
                                 .usual_size = {640, 640},
                                 .stride = 32,
                                 .measure = measure_yolo_semantic,
                                 .decode = decode_semantic},
                            Head{.name = "modnet",
                                 .task = "matte",
                                 .outputs = "one output of N x 1 x H x W",
                                 .preprocessing = {.resize = Resize::Stretch,
                                                   .mean = {kHalfRange, kHalfRange, kHalfRange},
                                                   .scale = {1 / kHalfRange, 1 / kHalfRange, 1 / kHalfRange}},
                                 .usual_size = {512, 512},
                                 .stride = 32,
                                 .measure = measure_matte,
                                 .decode = decode_matte,
                                 .size_for = modnet_size}};

}  // namespace

std::span<const Head> whole_picture_heads() { return kHeads; }

}  // namespace lobula
