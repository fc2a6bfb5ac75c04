// The nodes that TensorRT needs a plugin library for. Each gives a count, then tables with a fixed number of slots.
#include <cmath>
#include <limits>

#include "base/limits.h"
#include "graph/suppress.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;

constexpr std::int64_t kEfficientEntrants = 5000;  // As many as TensorRT's plugin sorts.
constexpr std::int64_t kCorners = 4;

std::int64_t whole_number(const Call& call, const std::string& attribute, std::optional<double> otherwise = {}) {
  const double value = call.any_number(attribute, otherwise);
  if (!(std::abs(value) <= limits::kTensorElements) || value != std::floor(value))
    fail<ModelError>("the attribute '{}' is {}, which is no count; export the model again", attribute, value);
  return static_cast<std::int64_t>(value);
}

bool is_set(const Call& call, const std::string& attribute, bool otherwise = false) {
  return call.any_number(attribute, otherwise ? 1 : 0) != 0;
}

Value* last_axis(Graph& graph, Value* x, std::int64_t start, std::int64_t count) {
  return slice(graph, x, x->rank() - 1, start, count);
}

/// As [pictures, candidates, classes], and with the background's class left out.
Value* scores_of(const Call& call, const std::string& background) {
  call.ignore({"plugin_version", "plugin_namespace"});
  Value* scores = call.input_of_rank(1, 3, 4);
  const Shape shape(scores->shape.begin(), scores->shape.begin() + 3);
  return without_class(call.graph, reshape(call.graph, scores, shape), whole_number(call, background, -1));
}

Value* boxes_of(const Call& call, std::int64_t fields) {
  Value* boxes = call.input_of_rank(0, 3, 4);
  if (boxes->shape.back() != fields)
    fail<ModelError>("its boxes have the shape {}, where the last axis must be {}; export the model again",
                     to_string(boxes->shape), fields);
  return boxes;
}

Value* thresholds_of(const Call& call, double score, double overlap) {
  const Tensor both = Tensor::from<double>({1, 2}, {score, overlap}).cast(DataType::Float32);
  return expand(call.graph, call.graph.add_constant(both), {call.input(1)->shape[0], 2});
}

/// The two outputs of ops::Nms, field by field.
class Slots {
 public:
  Slots(const Call& call, const Values& kept) : call_(call), rows_(kept[0]), counts_(kept[1]) {}

  Value* count() const {
    Value* column = reshape(call_.graph, counts_, {counts_->shape[0], 1});
    return call_.apply_number(Min, column, static_cast<double>(rows_->shape[1]));
  }
  Value* corners() const { return last_axis(call_.graph, rows_, 0, kCorners); }
  Value* scores() const { return field(4); }
  Value* classes() const { return field(5); }
  Value* candidates() const { return field(6); }
  Value* angles() const { return last_axis(call_.graph, rows_, 7, 1); }

  Value* or_if_unused(Value* values, float otherwise) const {
    Value* places = cast(call_.graph, integer_list(call_.graph, count_up(rows_->shape[1])), DataType::Int32);
    return call_.apply(Where, {call_.apply(Less, {places, count()}), values, call_.number(otherwise)});
  }

 private:
  Value* field(std::int64_t number) const {
    return reshape(call_.graph, last_axis(call_.graph, rows_, number, 1), {rows_->shape[0], rows_->shape[1]});
  }

  const Call& call_;
  Value* rows_;
  Value* counts_;
};

/// Corners, and for rotated boxes the angle after them.
Value* decoded_boxes(const Call& call, std::int64_t fields) {
  Graph& graph = call.graph;
  Value* boxes = boxes_of(call, fields);
  Value* anchors = call.has_input(2) ? call.input_of_rank(2, 3, 3) : nullptr;
  if (anchors != nullptr && boxes->rank() == 4) anchors = reshape(graph, anchors, with_axes(anchors->shape, 2, 2, {1}));

  Value* corners = last_axis(graph, boxes, 0, kCorners);
  if (is_set(call, "box_coding")) {
    Value* centres = last_axis(graph, boxes, 0, 2);
    Value* sizes = last_axis(graph, boxes, 2, 2);
    if (anchors != nullptr) {
      Value* units = last_axis(graph, anchors, 2, 2);
      centres = call.apply(Add, {call.apply(Mul, {centres, units}), last_axis(graph, anchors, 0, 2)});
      sizes = call.apply(Mul, {call.apply(Exp, {sizes}), units});
    }
    corners = corners_of(graph, centres, sizes);
  } else if (anchors != nullptr) {
    corners = call.apply(Add, {corners, last_axis(graph, anchors, 0, kCorners)});
  }
  return fields == kCorners ? corners
                            : concat(graph, {corners, last_axis(graph, boxes, kCorners, 1)}, boxes->rank() - 1);
}

double logit(double probability) {
  // The lowest float still leaves out the background's class.
  if (probability <= 0) return std::numeric_limits<float>::lowest();
  return probability < 1 ? std::log(probability / (1 - probability)) : std::numeric_limits<double>::infinity();
}

template <ops::Nms::Overlap Measure>
Values efficient_nms(const Call& call) {
  Graph& graph = call.graph;
  constexpr bool kRotated = Measure == ops::Nms::Overlap::ProbIou;
  const ops::Nms nms{.capacity = whole_number(call, "max_output_boxes"),
                     .entrants = kEfficientEntrants,
                     .overlap = Measure,
                     .across_classes = is_set(call, "class_agnostic"),
                     .inclusive_score = true,
                     .inclusive_overlap = true};
  // Logits are ranked as they are, and only those that are kept become probabilities.
  const bool logits = is_set(call, "score_activation");
  const double least = call.any_number("score_threshold");
  Value* scores = scores_of(call, "background_class");
  const Slots slots(
      call, suppress_pairs(graph, nms, decoded_boxes(call, kRotated ? kCorners + 1 : kCorners), scores,
                           thresholds_of(call, logits ? logit(least) : least, call.any_number("iou_threshold"))));
  return {slots.count(), kRotated ? concat(graph, {slots.corners(), slots.angles()}, 2) : slots.corners(),
          logits ? slots.or_if_unused(call.apply(Sigmoid, {slots.scores()}), 0) : slots.scores(),
          cast(graph, slots.classes(), DataType::Int32), cast(graph, slots.candidates(), DataType::Int32)};
}

Values batched_nms(const Call& call) {
  call.ignore({"shareLocation", "scoreBits"});  // The boxes' shape tells the first.
  Value* scores = scores_of(call, "backgroundLabelId");
  const std::int64_t classes = scores->shape[2];
  if (const std::int64_t stated = whole_number(call, "numClasses", classes); stated != classes)
    fail<ModelError>("numClasses is {}, but its scores have the shape {}; export the model again", stated,
                     to_string(scores->shape));
  const float margin = is_set(call, "isNormalized", true) ? 0 : 1;
  const ops::Nms nms{.capacity = whole_number(call, "keepTopK"),
                     .entrants = whole_number(call, "topK"),
                     .box_margin = margin,
                     .intersection_margin = is_set(call, "caffeSemantics", true) ? margin : 0};
  Value* thresholds = thresholds_of(call, call.any_number("scoreThreshold"), call.any_number("iouThreshold"));
  const Slots slots(call, suppress_each_class(call.graph, nms, boxes_of(call, kCorners), scores, thresholds));
  return {call.type() == "BatchedNMS_TRT" ? reshape(call.graph, slots.count(), {scores->shape[0]}) : slots.count(),
          is_set(call, "clipBoxes", true) ? call.apply(Clip, {slots.corners()}, 0, 1) : slots.corners(), slots.scores(),
          slots.or_if_unused(slots.classes(), -1)};
}

}  // namespace

Table plugin_operators() {
  using enum ops::Nms::Overlap;
  return {{"BatchedNMSDynamic_TRT", batched_nms},
          {"BatchedNMS_TRT", batched_nms},
          {"EfficientIdxNMS_TRT", efficient_nms<Iou>},
          {"EfficientNMS_TRT", efficient_nms<Iou>},
          {"EfficientRotatedNMS_TRT", efficient_nms<ProbIou>}};
}

}  // namespace lobula::operators
