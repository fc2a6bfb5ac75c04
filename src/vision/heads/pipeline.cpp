// The graph's side of pipeline.h.
#include "vision/heads/pipeline.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/build.h"
#include "graph/ops/detection.h"
#include "graph/ops/gather.h"
#include "graph/ops/masks.h"
#include "graph/ops/views.h"
#include "graph/suppress.h"
#include "vision/description/inputs.h"
#include "vision/description/keys.h"
#include "vision/heads/head.h"

namespace lobula::pipeline {
namespace {

using ops::Function;

struct Pictures {
  std::int64_t batch = 0;
  Size size;
};

Pictures pictures_of(const Graph& graph) {
  const PictureInput input = find_picture_input(graph).value();
  const Shape& shape = graph.inputs()[input.index].value->shape;
  return {shape[0], {static_cast<int>(shape[input.width_axis()]), static_cast<int>(shape[input.height_axis()])}};
}

/// By BT.601, as OpenCV has it.
Value* to_grey(Graph& graph, Value* rgb) {
  const auto part = [&](int channel, float weight) {
    return apply(graph, Function::Mul, {slice(graph, rgb, 1, channel, 1), scalar(graph, weight)});
  };
  return apply(graph, Function::Add,
               {apply(graph, Function::Add, {part(0, 0.299F), part(1, 0.587F)}), part(2, 0.114F)});
}

/// The rows of [n, candidates, k] that belong to the kept boxes.
Value* take_kept(Graph& graph, Value* values, Value* kept) {
  Value* numbers = cast(graph, slice(graph, kept, 2, ops::Masks::kCandidateField, 1), DataType::Int64);
  return graph.add(ops::Gather{1},
                   {values, expand(graph, numbers, {kept->shape[0], kept->shape[1], values->shape[2]})});
}

/// The scores [n, candidates, classes] of which the candidates hold the best, or null if the network chose for itself.
Value* scores_of_every_class(Graph& graph, const Value* candidates) {
  const Node* maker = candidates != nullptr ? candidates->producer : nullptr;
  if (maker == nullptr) return nullptr;
  const Values& inputs = maker->inputs;
  if (maker->op.is<ops::DecodeBoxes>())
    return inputs.size() == 2 ? inputs[1] : apply(graph, Function::Mul, {inputs[1], inputs[2]});
  if (const auto* join = maker->op.as<ops::Concat>(); join == nullptr || join->axis != 1) return nullptr;
  Values grids;
  for (const Value* part : inputs) grids.push_back(scores_of_every_class(graph, part));
  return std::ranges::count(grids, nullptr) == 0 ? concat(graph, grids, 1) : nullptr;
}

/// With `scores`, each class of a candidate competes.
void add_objects(const Decoding& decoding, const Decoded& decoded, ops::Nms nms, Value* scores) {
  Graph& graph = decoding.graph;
  Value* candidates = scores != nullptr ? slice(graph, decoded.candidates, 2, 0, 4) : decoded.candidates;
  if (decoded.angles != nullptr) {
    // Ultralytics' rule.
    nms.overlap = ops::Nms::Overlap::ProbIou;
    nms.greedy = false;
    nms.inclusive_overlap = true;
    candidates = concat(graph, {candidates, decoded.angles}, 2);
  }
  const Values kept = scores != nullptr ? suppress_pairs(graph, nms, candidates, scores, decoding.thresholds)
                                        : graph.add_node(nms, {candidates, decoding.thresholds});
  graph.add_output("detections", kept[kDetections]);
  graph.add_output("counts", kept[kCounts]);
  if (decoded.keypoints != nullptr) graph.add_output("keypoints", take_kept(graph, decoded.keypoints, kept[0]));
  if (decoded.planes == nullptr) return;
  const Evidence& evidence = decoding.evidence;
  Value* table = graph.add_input("mask frames", {DataType::Int32, {evidence.batch, ops::Masks::kFrameWords}});
  Values inputs{kept[kDetections], table, decoded.planes};
  if (decoded.coefficients != nullptr) inputs.push_back(decoded.coefficients);
  graph.add_output("masks", graph.add(ops::Masks{evidence.size.width, evidence.size.height}, inputs));
}

}  // namespace

void add_preprocessing(Graph& graph, const Description& description) {
  const Preprocessing& pre = description.head.value().preprocessing;
  const PictureInput picture = find_picture_input(graph).value();
  const auto [batch, size] = pictures_of(graph);
  const std::vector<Port> inputs = graph.inputs();

  graph.name_new_nodes("preprocess");
  Value* frames = graph.add_input("frames", {DataType::UInt8, {batch, sizeof(ops::Frame)}});
  Value* pixels = graph.add(ops::Letterbox{size.width, size.height, pre.bgr, pre.fill, pre.mean, pre.scale}, {frames});
  if (pre.grey) pixels = to_grey(graph, pixels);
  if (picture.channels_last) pixels = transpose(graph, pixels, {0, 2, 3, 1});
  const DataType type = inputs[picture.index].value->type;
  if (pre.grey && type != DataType::Float32) pixels = apply(graph, Function::Round, {pixels});

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, input] = inputs[i];
    graph.replace_input(input, i == picture.index ? cast(graph, pixels, type)
                                                  : graph.add_constant(companion_input(name, *input, size).value()));
  }
}

void add_head(Graph& graph, const Description& description, const Network* network) {
  const HeadInfo& info = description.head.value();
  const Head& head = *find_head(info.name);
  const auto [batch, size] = pictures_of(graph);
  add_preprocessing(graph, description);
  Value* thresholds = graph.add_input("thresholds", {DataType::Float32, {batch, 2}});

  Metadata metadata = read_metadata(description.metadata, {});
  metadata.labels = description.labels;
  const std::vector<Port> outputs = graph.take_outputs();
  const Evidence evidence{outputs, batch, size, metadata};
  const HeadChoice choice = check_head(head, evidence);
  if (choice.head == nullptr) fail<ModelError>("at the size {}, {}", to_string(size), choice.problem);

  graph.name_new_nodes("postprocess");
  const std::list<Node*>& resizers = graph.inputs()[kFrames].value->users;
  Value* pictures = resizers.empty() ? nullptr : resizers.front()->outputs[0];
  const Decoding decoding{graph, evidence, choice.layout, thresholds, pictures, network};
  const Decoded decoded = head.decode(decoding);
  const bool multi_label = metadata.values.contains(kMultiLabelKey);
  Value* scores = multi_label ? scores_of_every_class(graph, decoded.candidates) : nullptr;
  if (multi_label && scores == nullptr)
    fail<ModelError>("the head {} gets no score for each class of a box; leave out --multi-label", head.name);
  if (decoded.candidates != nullptr)
    add_objects(decoding, decoded, {.capacity = info.max_detections, .across_classes = head.across_classes}, scores);
  if (decoded.class_scores != nullptr) graph.add_output("class scores", decoded.class_scores);
  if (decoded.class_map != nullptr) graph.add_output("class map", cast(graph, decoded.class_map, DataType::Int32));
  if (decoded.matte != nullptr) graph.add_output("matte", decoded.matte);
  for (std::size_t i = 0; i < decoded.own.size(); ++i) graph.add_output(fmt::format("own {}", i), decoded.own[i]);
  graph.prune();
}

}  // namespace lobula::pipeline
