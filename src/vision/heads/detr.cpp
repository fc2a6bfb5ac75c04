// DETR and its descendants. Each query proposes one box, as centre and size from 0 to 1, and none needs suppression.
#include "graph/ops/detection.h"
#include "graph/ops/reductions.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

/// Outputs are found by name, since with four logits the two have one shape.
std::optional<Layout> measure_logits(const Evidence& evidence) {
  const Value* logits = evidence.find("logits");
  if (!has_reals(logits, {evidence.batch, -1, -1}) ||
      !has_reals(evidence.find("boxes"), {evidence.batch, logits->shape[1], 4}))
    return std::nullopt;
  return Layout{.candidates = logits->shape[1], .classes = logits->shape[2]};
}

/// The last logit means "no object". DETR's descendants share its names, but score by sigmoid and have no such class.
std::optional<Layout> measure_detr(const Evidence& evidence) {
  std::optional<Layout> layout = measure_logits(evidence);
  if (!layout || --layout->classes == 0) return std::nullopt;
  layout->typical = evidence.metadata.labels.empty() || std::ssize(evidence.metadata.labels) == layout->classes;
  return layout;
}

Decoded decode_queries(const Decoding& decoding, Value* boxes, Value* scores) {
  return {decoding.graph.add(ops::DecodeBoxes{}, {to_pixels(decoding, boxes), scores})};
}

Decoded decode_detr(const Decoding& decoding) {
  Value* scores = decoding.graph.add(ops::Softmax{2}, {decoding.evidence.find("logits")});
  return decode_queries(decoding, decoding.evidence.find("boxes"),
                        fields(decoding.graph, scores, 0, decoding.layout.classes));
}

Decoded decode_sigmoid(const Decoding& decoding) {
  return decode_queries(decoding, decoding.evidence.find("boxes"),
                        apply(decoding.graph, ops::Function::Sigmoid, {decoding.evidence.find("logits")}));
}

/// The authors' export picks its best queries, and scales their corners by its second input.
bool has_postprocessor(const Evidence& evidence) {
  const Value* scores = evidence.find("scores");
  return has_reals(scores, {evidence.batch, -1}) && Evidence::has_shape(evidence.find("labels"), scores->shape) &&
         has_reals(evidence.find("boxes"), {evidence.batch, scores->shape[1], 4});
}

/// The one output of Ultralytics' export, or null.
const Value* sole_table(const Evidence& evidence) {
  const Value* rows = evidence.outputs[0].value;
  const bool fits = evidence.outputs.size() == 1 && has_reals(rows, {evidence.batch, -1, -1});
  return fits && rows->shape[1] <= kMostQueries && rows->shape[2] > 4 ? rows : nullptr;
}

std::optional<Layout> measure_rtdetr(const Evidence& evidence) {
  if (has_postprocessor(evidence)) return Layout{.candidates = evidence.find("scores")->shape[1], .certain = true};
  const Value* rows = sole_table(evidence);
  if (rows == nullptr) return measure_logits(evidence);
  const std::int64_t classes = rows->shape[2] - 4;
  const bool labelled = std::ssize(evidence.metadata.labels) == classes;
  return Layout{.candidates = rows->shape[1],
                .classes = classes,
                .typical = labelled && evidence.metadata.task == "detect",
                .certain = labelled && mentions(evidence, "rtdetr")};
}

Decoded decode_rtdetr(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const Evidence& evidence = decoding.evidence;
  if (has_postprocessor(evidence))
    return {with_classes(graph, evidence.find("boxes"), evidence.find("scores"), evidence.find("labels"))};
  if (sole_table(evidence) == nullptr) return decode_sigmoid(decoding);
  return decode_queries(decoding, fields(graph, decoding.output(0), 0, 4), fields_from(graph, decoding.output(0), 4));
}

std::optional<Layout> measure_top(const Evidence& evidence) {
  const Value* rows = sole_table(evidence);
  if (rows == nullptr || rows->shape[2] != 6) return std::nullopt;
  return Layout{.candidates = rows->shape[1], .certain = mentions(evidence, "rtdetr")};
}

Decoded decode_top(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Value* corners = to_corners(graph, to_pixels(decoding, fields(graph, decoding.output(0), 0, 4)));
  return {concat(graph, {corners, fields_from(graph, decoding.output(0), 4)}, 2)};
}

constexpr std::array kHeads{
    Head{.name = "detr",
         .task = "detect",
         .outputs = "'logits' of N x queries x (classes + 1) and 'pred_boxes' of N x queries x 4",
         .preprocessing = kImageNetStretch,
         .usual_size = {800, 800},
         .conf = 0.5F,
         .iou = 1,
         .measure = measure_detr,
         .decode = decode_detr},
    Head{.name = "deformable-detr",
         .task = "detect",
         .outputs = "'logits' of N x queries x classes and 'pred_boxes' of N x queries x 4",
         .preprocessing = kImageNetStretch,
         .usual_size = {800, 800},
         .conf = 0.5F,
         .iou = 1,
         .measure = measure_logits,
         .decode = decode_sigmoid},
    Head{.name = "rtdetr",
         .task = "detect",
         .outputs = "N x queries x (4 + classes), or 'logits' and 'pred_boxes', or 'labels', 'boxes' and 'scores'",
         .preprocessing = kUnitStretch,
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.25F,
         .iou = 1,
         .measure = measure_rtdetr,
         .decode = decode_rtdetr},
    Head{.name = "rtdetr-top",
         .task = "detect",
         .outputs = "one output of N x objects x 6",
         .preprocessing = kUnitStretch,
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.25F,
         .iou = 1,
         .measure = measure_top,
         .decode = decode_top}};

}  // namespace

std::span<const Head> detr_heads() { return kHeads; }

}  // namespace lobula
