// DETR gives logits whose last class means "no object", and boxes as centre and size from 0 to 1.
#include "graph/build.h"
#include "graph/ops/detection.h"
#include "graph/ops/reductions.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

constexpr Preprocessing kImageNet{.resize = Preprocessing::Resize::Stretch,
                                  .mean = {255 * 0.485F, 255 * 0.456F, 255 * 0.406F},
                                  .scale = {1 / (255 * 0.229F), 1 / (255 * 0.224F), 1 / (255 * 0.225F)}};

/// By name, since with three classes the two outputs have one shape.
Value* find_output(std::span<const Port> outputs, std::string_view word) {
  for (const Port& output : outputs)
    if (output.name.ends_with(word) && output.value->rank() == 3) return output.value;
  return nullptr;
}

std::optional<Layout> measure(const Evidence& evidence) {
  const Value* logits = find_output(evidence.outputs, "logits");
  const Value* boxes = find_output(evidence.outputs, "boxes");
  if (logits == nullptr || boxes == nullptr || boxes->shape != Shape{evidence.batch, logits->shape[1], 4})
    return std::nullopt;
  // DETR's descendants share these names, but score by sigmoid and have no class for "no object".
  const std::int64_t classes = logits->shape[2] - 1;
  const std::int64_t labels = std::ssize(evidence.metadata.labels);
  return Layout{.candidates = logits->shape[1], .classes = classes, .typical = labels == 0 || labels == classes};
}

Decoded decode(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const auto& [outputs, batch, size, metadata] = decoding.evidence;
  const auto width = static_cast<float>(size.width);
  const auto height = static_cast<float>(size.height);
  Value* to_pixels = graph.add_constant(Tensor::from<float>({4}, {width, height, width, height}));
  Value* boxes = apply(graph, ops::Function::Mul, {find_output(outputs, "boxes"), to_pixels});
  Value* scores = graph.add(ops::Softmax{2}, {find_output(outputs, "logits")});
  return {graph.add(ops::DecodeBoxes{}, {boxes, slice(graph, scores, 2, 0, scores->shape[2] - 1)})};
}

constexpr std::array kHeads{
    Head{.name = "detr",
         .task = "detect",
         .outputs = "'logits' of N x queries x (classes + 1) and 'pred_boxes' of N x queries x 4",
         .preprocessing = kImageNet,
         .usual_size = {800, 800},
         .conf = 0.5F,
         .iou = 1,
         .measure = measure,
         .decode = decode}};

}  // namespace

std::span<const Head> detr_heads() { return kHeads; }

}  // namespace lobula
