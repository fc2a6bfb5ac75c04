// The YOLOs that end with one table, whose boxes are in pixels and whose scores are from 0 to 1. A task other than
// detection adds its own values after a candidate's classes.
#include "graph/ops/detection.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

enum class Task : std::uint8_t { Detect, Segment, Pose, Obb };

/// How the table lies.
enum class Form : std::uint8_t {
  V5,        ///< A row for each candidate: centre and size, objectness, classes.
  V8,        ///< A column for each candidate: centre and size, classes.
  Selected,  ///< A row for each object that the network picked: corners (or centre and size), score, class.
};

constexpr std::array<std::string_view, 4> kTaskNames{"detect", "segment", "pose", "obb"};

struct Tables {
  Value* table = nullptr;
  Value* prototypes = nullptr;
};

std::optional<Tables> find_tables(const Evidence& evidence, Form form, Task task) {
  Values tables;
  Values maps;
  for (const Port& output : evidence.outputs) {
    if (has_reals(output.value, {evidence.batch, -1, -1})) {
      tables.push_back(output.value);
    } else if (has_reals(output.value, {evidence.batch, -1, -1, -1})) {
      maps.push_back(output.value);
    } else if (form != Form::V5 || output.value->rank() != 5) {  // Older exports add each grid's raw values.
      return std::nullopt;
    }
  }
  // YOLOv9 may keep the auxiliary head of its training, which comes first.
  const bool dual = form == Form::V8 && tables.size() == 2 && tables[0]->shape == tables[1]->shape;
  if ((tables.size() != 1 && !dual) || maps.size() != (task == Task::Segment ? 1 : 0)) return std::nullopt;
  return Tables{tables.back(), maps.empty() ? nullptr : maps[0]};
}

/// How many keypoints so many values are, if that leaves no doubt: 51 are 17 with scores, but 12 may be 4 or 6.
std::int64_t evident_keypoints(std::int64_t values) {
  constexpr std::int64_t kFewest = 3;
  constexpr std::int64_t kMost = 200;
  const std::int64_t points = (values % 3 == 0) == (values % 2 == 0) ? 0 : values / (values % 3 == 0 ? 3 : 2);
  return points >= kFewest && points <= kMost ? points : 0;
}

std::int64_t first_free_field(Form form) { return form == Form::V8 ? 4 : form == Form::V5 ? 5 : 6; }

std::optional<Layout> measure(const Evidence& evidence, Form form, Task task) {
  const Metadata& metadata = evidence.metadata;
  const std::optional<Tables> found = find_tables(evidence, form, task);
  if (!found) return std::nullopt;
  const Shape& shape = found->table->shape;
  const bool selected = form == Form::Selected;
  Layout layout{.candidates = shape[form == Form::V8 ? 2 : 1]};
  if (selected ? !metadata.selects_boxes && layout.candidates > kMostQueries : metadata.selects_boxes)
    return std::nullopt;

  const bool declared = metadata.task == kTaskNames.at(static_cast<std::size_t>(task));
  const std::int64_t labels = std::ssize(metadata.labels);
  const std::int64_t free = shape[form == Form::V8 ? 1 : 2] - first_free_field(form);
  std::int64_t own = task == Task::Segment ? found->prototypes->shape[1] : task == Task::Obb ? 1 : 0;
  if (task == Task::Pose && metadata.keypoints > 0) {
    layout.keypoints = metadata.keypoints;
    own = layout.keypoints * metadata.keypoint_values;
  } else if (task == Task::Pose) {
    own = free - (selected ? 0 : std::max<std::int64_t>(labels, 1));
    layout.keypoints = evident_keypoints(own);
    if (layout.keypoints == 0 && (own < 2 || (!declared && !metadata.head.ends_with("-pose")))) return std::nullopt;
    if (layout.keypoints == 0) layout.needs = "its keypoints' shape; give one, such as keypoints: [17, 3]";
  }
  layout.classes = free - own;
  if (selected ? layout.classes != 0 : layout.classes < 1) return std::nullopt;

  if (selected) {
    layout.certain = (metadata.selects_boxes || mentions(evidence, "yolov10")) && !mentions(evidence, "rtdetr");
    return layout;
  }
  // YOLOX has YOLOv5's axes but other pre-processing, and one box for each cell.
  const bool fills_grids = !grid_strides(layout.candidates, evidence.size, form == Form::V5 ? 3 : 1).empty();
  // By their shapes, keypoints and an angle might as well be classes that the labels lack.
  const bool told_by_shape = task == Task::Detect || task == Task::Segment || metadata.keypoints > 0;
  layout.typical = (fills_grids && told_by_shape) || (form == Form::V8 && declared && labels == layout.classes);
  layout.certain = form == Form::V5 && fills_grids && metadata.values.contains("stride") && labels == layout.classes;
  return layout;
}

Decoded decode(const Decoding& decoding, Form form, Task task) {
  Graph& graph = decoding.graph;
  const auto [table, prototypes] = find_tables(decoding.evidence, form, task).value();
  const std::int64_t classes = decoding.layout.classes;
  // Cutting before turning lets the passes see through the Concat that made the table.
  const auto part = [&, table = table](std::int64_t first, std::int64_t count) {
    return form == Form::V8 ? swap_last_axes(graph, slice(graph, table, 1, first, count))
                            : fields(graph, table, first, count);
  };
  Decoded decoded;
  switch (form) {
    case Form::V5:
      decoded.candidates = graph.add(ops::DecodeBoxes{}, {part(0, 4), part(5, classes), part(4, 1)});
      break;
    case Form::V8: decoded.candidates = graph.add(ops::DecodeBoxes{}, {part(0, 4), part(4, classes)}); break;
    case Form::Selected:
      decoded.candidates =
          task == Task::Obb ? concat(graph, {to_corners(graph, part(0, 4)), part(4, 2)}, 2) : part(0, 6);
      break;
  }
  if (task == Task::Detect) return decoded;
  const std::int64_t first = first_free_field(form) + classes;
  Value* own = part(first, table->shape[form == Form::V8 ? 1 : 2] - first);
  (task == Task::Segment ? decoded.coefficients : task == Task::Pose ? decoded.keypoints : decoded.angles) = own;
  decoded.planes = prototypes;
  return decoded;
}

template <Form kForm, Task kTask>
constexpr Head head(std::string_view name, std::string_view outputs) {
  constexpr int kSide = kTask == Task::Obb ? 1024 : 640;
  return {.name = name,
          .task = kTaskNames.at(static_cast<std::size_t>(kTask)),
          .outputs = outputs,
          .preprocessing = kYoloLetterbox,
          .usual_size = {kSide, kSide},
          .stride = 32,
          .conf = 0.25F,
          .iou = kForm == Form::V5   ? 0.45F
                 : kForm == Form::V8 ? 0.7F
                                     : 1,
          .measure = [](const Evidence& evidence) { return measure(evidence, kForm, kTask); },
          .decode = [](const Decoding& decoding) { return decode(decoding, kForm, kTask); }};
}

constexpr std::array kHeads{
    head<Form::V5, Task::Detect>("yolov5", "one output of N x candidates x (5 + classes)"),
    head<Form::V5, Task::Segment>("yolov5-seg", "N x candidates x (5 + classes + P) and prototypes of N x P x H x W"),
    head<Form::V8, Task::Detect>("yolov8", "one output of N x (4 + classes) x candidates"),
    head<Form::V8, Task::Segment>("yolov8-seg", "N x (4 + classes + P) x candidates and prototypes of N x P x H x W"),
    head<Form::V8, Task::Pose>("yolov8-pose", "one output of N x (4 + classes + keypoints' values) x candidates"),
    head<Form::V8, Task::Obb>("yolov8-obb", "one output of N x (4 + classes + 1) x candidates"),
    head<Form::Selected, Task::Detect>("yolo26", "one output of N x objects x 6"),
    head<Form::Selected, Task::Segment>("yolo26-seg", "N x objects x (6 + P) and prototypes of N x P x H x W"),
    head<Form::Selected, Task::Pose>("yolo26-pose", "one output of N x objects x (6 + keypoints' values)"),
    head<Form::Selected, Task::Obb>("yolo26-obb", "one output of N x objects x 7")};

}  // namespace

std::span<const Head> yolo_heads() { return kHeads; }

}  // namespace lobula
