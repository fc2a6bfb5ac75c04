// Ultralytics' detectors. Their networks end with boxes as centre and size in pixels, and scores from 0 to 1.
#include <algorithm>

#include "base/arithmetic.h"
#include "graph/build.h"
#include "graph/ops/detection.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

constexpr float kPerByte = 1.0F / 255;
constexpr Preprocessing kLetterbox{.fill = 114, .scale = {kPerByte, kPerByte, kPerByte}};

/// Whether there are that many boxes with `anchors` in each cell of grids whose strides double, such as 8, 16 and 32.
bool fills_grids(std::int64_t candidates, Size size, int anchors) {
  for (int finest = 4; finest <= 16; finest *= 2) {
    std::int64_t cells = 0;
    for (int stride = finest; stride <= 128; stride *= 2) {
      cells += ceil_div(size.width, stride) * ceil_div(size.height, stride);
      if (stride > finest && cells * anchors == candidates) return true;
    }
  }
  return false;
}

std::optional<Layout> measure_v5(const Evidence& evidence) {
  // Older exports follow the boxes with each grid's raw values.
  const auto is_raw_grid = [](const Port& output) { return output.value->rank() == 5; };
  const Shape& shape = evidence.outputs[0].value->shape;
  if (!Evidence::has_shape(evidence.outputs[0].value, {evidence.batch, -1, -1}) || shape[2] <= 5 ||
      evidence.metadata.selects_boxes || !std::ranges::all_of(evidence.outputs.subspan(1), is_raw_grid))
    return std::nullopt;
  // YOLOX has the same axes but other pre-processing, and one box for each cell.
  return Layout{.candidates = shape[1], .classes = shape[2] - 5, .typical = fills_grids(shape[1], evidence.size, 3)};
}

Decoded decode_v5(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Value* rows = decoding.output(0);
  return {graph.add(ops::DecodeBoxes{}, {slice(graph, rows, 2, 0, 4), slice(graph, rows, 2, 5, rows->shape[2] - 5),
                                         slice(graph, rows, 2, 4, 1)})};
}

std::optional<Layout> measure_v8(const Evidence& evidence) {
  const Shape& shape = evidence.outputs[0].value->shape;
  if (evidence.outputs.size() != 1 || !Evidence::has_shape(evidence.outputs[0].value, {evidence.batch, -1, -1}) ||
      shape[1] <= 4 || evidence.metadata.selects_boxes)
    return std::nullopt;
  const std::int64_t classes = shape[1] - 4;
  const bool declared = evidence.metadata.task == "detect" && std::ssize(evidence.metadata.labels) == classes;
  return Layout{
      .candidates = shape[2], .classes = classes, .typical = declared || fills_grids(shape[2], evidence.size, 1)};
}

Decoded decode_v8(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  Value* columns = decoding.output(0);
  Value* boxes = slice(graph, columns, 1, 0, 4);
  Value* scores = slice(graph, columns, 1, 4, columns->shape[1] - 4);
  return {graph.add(ops::DecodeBoxes{}, {swap_last_axes(graph, boxes), swap_last_axes(graph, scores)})};
}

constexpr std::array kHeads{Head{.name = "yolov5",
                                 .task = "detect",
                                 .outputs = "one output of N x candidates x (5 + classes)",
                                 .preprocessing = kLetterbox,
                                 .usual_size = {640, 640},
                                 .conf = 0.25F,
                                 .iou = 0.45F,
                                 .measure = measure_v5,
                                 .decode = decode_v5},
                            Head{.name = "yolov8",
                                 .task = "detect",
                                 .outputs = "one output of N x (4 + classes) x candidates",
                                 .preprocessing = kLetterbox,
                                 .usual_size = {640, 640},
                                 .conf = 0.25F,
                                 .iou = 0.7F,
                                 .measure = measure_v8,
                                 .decode = decode_v8}};

}  // namespace

std::span<const Head> yolo_heads() { return kHeads; }

}  // namespace lobula
