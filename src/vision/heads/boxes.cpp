// Networks that give their boxes as corners: beside scores for every class, or with the class that they chose.
#include <numeric>

#include "graph/ops/detection.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

using ops::Function;
using Resize = Preprocessing::Resize;

struct BoxesAndScores {
  Value* boxes = nullptr;
  Value* scores = nullptr;
};

/// The two outputs in either order. The scores have their classes on `class_axis`.
std::optional<BoxesAndScores> find_pair(const Evidence& evidence, int class_axis) {
  if (evidence.outputs.size() != 2) return std::nullopt;
  std::vector<BoxesAndScores> readings;
  for (std::size_t i = 0; i < 2; ++i) {
    const BoxesAndScores pair{evidence.outputs[i].value, evidence.outputs[1 - i].value};
    if (!has_reals(pair.scores, {evidence.batch, -1, -1}) || evidence.outputs[1 - i].name.ends_with("logits")) continue;
    const std::int64_t count = pair.scores->shape[3 - class_axis];
    if (has_reals(pair.boxes, {evidence.batch, count, 4}) || has_reals(pair.boxes, {evidence.batch, count, 1, 4}))
      readings.push_back(pair);
  }
  // With four classes, only the names tell them apart.
  if (readings.size() == 2)
    std::erase_if(readings, [&](const auto& pair) {
      return pair.boxes != evidence.find("boxes") || evidence.find("logits") != nullptr;
    });
  return readings.size() == 1 ? std::optional(readings[0]) : std::nullopt;
}

template <int kBackground>
std::optional<Layout> measure_pair(const Evidence& evidence) {
  const auto pair = find_pair(evidence, 2);
  if (!pair || pair->scores->shape[2] <= kBackground) return std::nullopt;
  return Layout{.candidates = pair->scores->shape[1], .classes = pair->scores->shape[2]};
}

Value* best_classes(Graph& graph, Value* corners, Value* scores) {
  return graph.add(ops::DecodeBoxes{.centred = false},
                   {reshape(graph, corners, {scores->shape[0], scores->shape[1], 4}), scores});
}

template <int kBackground>
Decoded decode_pair(const Decoding& decoding) {
  const auto [boxes, scores] = find_pair(decoding.evidence, 2).value();
  return {best_classes(decoding.graph, to_pixels(decoding, boxes), fields_from(decoding.graph, scores, kBackground))};
}

bool is_count(const Value* value, std::int64_t batch) {
  return Evidence::has_shape(value, {batch}) || Evidence::has_shape(value, {batch, 1});
}

/// The scores where `used` holds, and elsewhere one that passes no threshold.
Value* only_where(Graph& graph, Value* used, Value* scores) {
  return apply(graph, Function::Where, {used, scores, scalar(graph, -1)});
}

Value* numbers_below(Graph& graph, const Shape& shape) {
  Tensor numbers(DataType::Float32, shape);
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), 0.0F);
  return graph.add_constant(numbers);
}

/// Scores [n, rows], of which each picture uses as many as its count.
Value* only_counted(Graph& graph, Value* scores, Value* counts) {
  Value* limit = reshape(graph, cast(graph, counts, DataType::Float32), {scores->shape[0], 1});
  return only_where(graph, apply(graph, Function::Less, {numbers_below(graph, {1, scores->shape[1]}), limit}), scores);
}

/// With its NMS, an export gives rows of class, score and corners, then their count.
bool has_paddle_rows(const Evidence& evidence) {
  return evidence.batch == 1 && evidence.outputs.size() == 2 && has_reals(evidence.outputs[0].value, {-1, 6}) &&
         is_count(evidence.outputs[1].value, 1);
}

std::optional<Layout> measure_ppyoloe(const Evidence& evidence) {
  if (has_paddle_rows(evidence)) return Layout{.candidates = evidence.outputs[0].value->shape[0]};
  const auto pair = find_pair(evidence, 1);
  if (!pair) return std::nullopt;
  const Shape& shape = pair->scores->shape;
  return Layout{
      .candidates = shape[2], .classes = shape[1], .typical = !grid_strides(shape[2], evidence.size, 1).empty()};
}

Decoded decode_ppyoloe(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  if (!has_paddle_rows(decoding.evidence)) {
    const auto [boxes, scores] = find_pair(decoding.evidence, 1).value();
    return {best_classes(graph, boxes, swap_last_axes(graph, scores))};
  }
  const std::int64_t count = decoding.layout.candidates;
  Value* rows = reshape(graph, decoding.output(0), {1, count, 6});
  Value* scores = only_counted(graph, reshape(graph, fields(graph, rows, 1, 1), {1, count}), decoding.output(1));
  return {with_classes(graph, fields(graph, rows, 2, 4), scores, fields(graph, rows, 0, 1))};
}

std::optional<Layout> measure_deepstream(const Evidence& evidence) {
  const Value* rows = evidence.outputs[0].value;
  if (evidence.outputs.size() != 1 || !has_reals(rows, {evidence.batch, -1, 6})) return std::nullopt;
  return Layout{.candidates = rows->shape[1]};
}

Decoded decode_deepstream(const Decoding& decoding) { return {decoding.output(0)}; }

/// Rows of 7 that start with their picture's number. Caffe puts two axes before them.
template <bool kCaffe>
std::optional<Layout> measure_numbered(const Evidence& evidence) {
  const Value* rows = evidence.outputs[0].value;
  const bool fits = kCaffe ? has_reals(rows, {1, 1, -1, 7}) || has_reals(rows, {evidence.batch, 1, -1, 7})
                           : has_reals(rows, {-1, 7}) && rows->shape[0] != evidence.batch;
  if (evidence.outputs.size() != 1 || !fits) return std::nullopt;
  return Layout{.candidates = rows->shape[rows->rank() - 2], .certain = kCaffe};
}

template <bool kCaffe>
Decoded decode_numbered(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const Shape shape{decoding.evidence.batch, decoding.layout.candidates, 7};
  Value* all = decoding.output(0);
  const std::int64_t tables = element_count(all->shape) / (shape[1] * 7);
  Value* rows = expand(graph, reshape(graph, all, {tables, shape[1], 7}), shape);
  Value* scores = fields(graph, rows, kCaffe ? 2 : 6, 1);
  if (tables != shape[0])
    scores = only_where(
        graph, apply(graph, Function::Equal, {fields(graph, rows, 0, 1), numbers_below(graph, {shape[0], 1, 1})}),
        scores);
  Value* corners = kCaffe ? to_pixels(decoding, fields(graph, rows, 3, 4)) : fields(graph, rows, 1, 4);
  return {with_classes(graph, corners, scores, fields(graph, rows, kCaffe ? 1 : 5, 1))};
}

/// What TensorRT's NMS plugins give, in their order: counts, boxes, scores and classes. The result is how many rows.
std::int64_t counted_rows(const Evidence& evidence, std::size_t outputs, std::int64_t box_values) {
  if (evidence.outputs.size() != outputs) return 0;
  const Value* scores = evidence.outputs[2].value;
  const bool fits = is_count(evidence.outputs[0].value, evidence.batch) && has_reals(scores, {evidence.batch, -1}) &&
                    has_reals(evidence.outputs[1].value, {evidence.batch, scores->shape[1], box_values}) &&
                    evidence.outputs[3].value->shape == scores->shape;
  return fits ? scores->shape[1] : 0;
}

Value* counted_candidates(const Decoding& decoding, Value* corners) {
  Graph& graph = decoding.graph;
  return with_classes(graph, corners, only_counted(graph, decoding.output(2), decoding.output(0)), decoding.output(3));
}

std::optional<Layout> measure_tao(const Evidence& evidence) {
  const std::int64_t rows = counted_rows(evidence, 4, 4);
  if (rows == 0 || evidence.outputs[3].value->type != DataType::Float32) return std::nullopt;
  return Layout{.candidates = rows, .certain = evidence.outputs[1].name == "BatchedNMS_1"};
}

Decoded decode_tao(const Decoding& decoding) {
  return {counted_candidates(decoding, to_pixels(decoding, decoding.output(1)))};
}

enum class Extra : std::uint8_t { None, Masks, Keypoints, Angle };

template <Extra kExtra>
std::optional<Layout> measure_trtyolo(const Evidence& evidence) {
  constexpr bool kFifth = kExtra == Extra::Masks || kExtra == Extra::Keypoints;
  Layout layout{.candidates = counted_rows(evidence, kFifth ? 5 : 4, kExtra == Extra::Angle ? 5 : 4)};
  if (layout.candidates == 0) return std::nullopt;
  layout.certain = evidence.outputs[1].name == "det_boxes";
  if (!kFifth) return layout;
  const Value* fifth = evidence.outputs[4].value;
  if (!Evidence::has_shape(fifth, {evidence.batch, layout.candidates, -1, -1})) return std::nullopt;
  const bool points = fifth->type == DataType::Float32 && (fifth->shape[3] == 2 || fifth->shape[3] == 3);
  layout.keypoints = points ? fifth->shape[2] : 0;
  return points == (kExtra == Extra::Keypoints) ? std::optional(layout) : std::nullopt;
}

template <Extra kExtra>
Decoded decode_trtyolo(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Decoded decoded{counted_candidates(decoding, fields(graph, decoding.output(1), 0, 4))};
  if (kExtra == Extra::Angle) decoded.angles = fields(graph, decoding.output(1), 4, 1);
  if (kExtra == Extra::Masks) {
    Value* masks = decoding.output(4);
    decoded.planes = masks->type == DataType::UInt8 ? masks : cast(graph, masks, DataType::Float32);
  }
  if (kExtra == Extra::Keypoints) {
    const Shape& shape = decoding.output(4)->shape;
    decoded.keypoints = reshape(graph, decoding.output(4), {shape[0], shape[1], shape[2] * shape[3]});
  }
  return decoded;
}

/// The export has its thresholds built in, so by default the head adds none.
template <Extra kExtra>
constexpr Head trtyolo_head(std::string_view name, std::string_view task, std::string_view outputs) {
  return {.name = name,
          .task = task,
          .outputs = outputs,
          .preprocessing = kYoloLetterbox,
          .usual_size = {640, 640},
          .stride = 32,
          .iou = 1,
          .measure = measure_trtyolo<kExtra>,
          .decode = decode_trtyolo<kExtra>};
}

constexpr float kPer128 = 1.0F / 128;

constexpr std::array kHeads{
    Head{.name = "ppyoloe",
         .task = "detect",
         .outputs = "boxes of N x candidates x 4 and scores of N x classes x candidates, or rows of 6 and a count",
         .preprocessing = kUnitStretch,
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.5F,
         .iou = 0.7F,
         .measure = measure_ppyoloe,
         .decode = decode_ppyoloe},
    Head{.name = "ssd",
         .task = "detect",
         .outputs = "boxes of N x candidates x 4 and scores of N x candidates x (1 + classes)",
         .preprocessing = {.resize = Resize::Stretch, .mean = {127, 127, 127}, .scale = {kPer128, kPer128, kPer128}},
         .usual_size = {300, 300},
         .conf = 0.5F,
         .iou = 0.3F,
         .first_class = 1,
         .measure = measure_pair<1>,
         .decode = decode_pair<1>},
    Head{.name = "boxes-scores",
         .task = "detect",
         .outputs = "boxes of N x candidates x 4 and scores of N x candidates x classes",
         .preprocessing = kUnitStretch,
         .usual_size = {416, 416},
         .conf = 0.25F,
         .iou = 0.45F,
         .measure = measure_pair<0>,
         .decode = decode_pair<0>},
    Head{.name = "ssd-nms",
         .task = "detect",
         .outputs = "one output of 1 x 1 x objects x 7",
         .preprocessing = kCaffeStretch,
         .usual_size = {300, 300},
         .conf = 0.25F,
         .iou = 1,
         .measure = measure_numbered<true>,
         .decode = decode_numbered<true>},
    Head{.name = "yolov7-nms",
         .task = "detect",
         .outputs = "one output of objects x 7",
         .preprocessing = kYoloLetterbox,
         .usual_size = {640, 640},
         .stride = 32,
         .iou = 1,
         .measure = measure_numbered<false>,
         .decode = decode_numbered<false>},
    Head{.name = "deepstream-yolo",
         .task = "detect",
         .outputs = "one output of N x candidates x 6",
         .preprocessing = kYoloLetterbox,
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.25F,
         .iou = 0.45F,
         .measure = measure_deepstream,
         .decode = decode_deepstream},
    Head{.name = "tao",
         .task = "detect",
         .outputs = "BatchedNMS's counts, boxes, scores and classes",
         .preprocessing = {.bgr = true, .mean = {103.939F, 116.779F, 123.68F}, .centred = false},
         .usual_size = {960, 544},
         .conf = 0.3F,
         .iou = 1,
         .measure = measure_tao,
         .decode = decode_tao},
    trtyolo_head<Extra::None>("trtyolo", "detect", "EfficientNMS's counts, boxes, scores and classes"),
    trtyolo_head<Extra::Masks>("trtyolo-seg", "segment", "counts, boxes, scores, classes and masks"),
    trtyolo_head<Extra::Keypoints>("trtyolo-pose", "pose", "counts, boxes, scores, classes and keypoints"),
    trtyolo_head<Extra::Angle>("trtyolo-obb", "obb", "counts, boxes with angles, scores and classes")};

}  // namespace

std::span<const Head> box_heads() { return kHeads; }

}  // namespace lobula
