// Networks whose boxes are relative to the cells of their grids.
#include <fmt/core.h>

#include <bit>

#include "base/arithmetic.h"
#include "graph/ops/detection.h"
#include "vision/heads/decoding.h"

namespace lobula {
namespace {

using ops::Function;
using Resize = Preprocessing::Resize;

/// (offset + cell) * stride, for any number of x and y in turn.
Value* from_cells(Graph& graph, Value* offsets, const Cells& cells) {
  Value* places = concat(graph, Values(offsets->shape[2] / 2, cells.places), 2);
  return apply(graph, Function::Mul, {apply(graph, Function::Add, {offsets, places}), cells.strides});
}

/// Centre and size in pixels, of an offset from the cell and the logarithm of a size in cells.
Value* boxes_from_cells(Graph& graph, Value* raw, const Cells& cells) {
  Value* size = apply(graph, Function::Mul, {apply(graph, Function::Exp, {fields(graph, raw, 2, 2)}), cells.strides});
  return concat(graph, {from_cells(graph, fields(graph, raw, 0, 2), cells), size}, 2);
}

std::optional<Layout> measure_yolox(const Evidence& evidence) {
  const Value* rows = evidence.outputs[0].value;
  if (evidence.outputs.size() != 1 || !has_reals(rows, {evidence.batch, -1, -1}) || rows->shape[2] <= 5 ||
      grid_strides(rows->shape[1], evidence.size, 1).empty())
    return std::nullopt;
  return Layout{.candidates = rows->shape[1], .classes = rows->shape[2] - 5};
}

template <bool kRaw>
Decoded decode_yolox(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const Size size = decoding.evidence.size;
  Value* rows = decoding.output(0);
  Value* boxes = fields(graph, rows, 0, 4);
  if (kRaw) boxes = boxes_from_cells(graph, boxes, grid_cells(graph, size, grid_strides(rows->shape[1], size, 1)));
  return {graph.add(ops::DecodeBoxes{}, {boxes, fields_from(graph, rows, 5), fields(graph, rows, 4, 1)})};
}

template <bool kRaw>
constexpr Head yolox_head(std::string_view name) {
  return {.name = name,
          .task = "detect",
          .outputs = "one output of N x cells x (5 + classes)",
          .preprocessing = {.bgr = true, .fill = 114, .centred = false, .rounds_down = true},
          .usual_size = {640, 640},
          .stride = 32,
          .conf = 0.3F,
          .iou = 0.45F,
          .across_classes = true,
          .measure = measure_yolox,
          .decode = decode_yolox<kRaw>};
}

/// The outputs from the finest grid to the coarsest.
Values anchored_grids(const Evidence& evidence) {
  Values grids;
  for (const Port& output : evidence.outputs) grids.push_back(output.value);
  std::ranges::stable_sort(grids, std::greater{}, [](const Value* grid) { return grid->shape[2] * grid->shape[3]; });
  return grids;
}

std::optional<Layout> measure_anchored(const Evidence& evidence) {
  const std::int64_t values = evidence.outputs[0].value->rank() == 5 ? evidence.outputs[0].value->shape[4] : 0;
  for (const Port& output : evidence.outputs)
    if (values <= 5 || !has_reals(output.value, {evidence.batch, -1, -1, -1, values})) return std::nullopt;
  const Values grids = anchored_grids(evidence);
  Layout layout{.classes = values - 5, .typical = true};
  for (const Value* grid : grids) layout.candidates += grid->shape[1] * grid->shape[2] * grid->shape[3];
  const auto suits = [](const Value* grid, const std::vector<float>& sides) {
    return 2 * grid->shape[1] == std::ssize(sides);
  };
  if (!std::ranges::equal(grids, evidence.metadata.anchors, suits))
    layout.needs = fmt::format("its anchors; give anchors: {} lists, from the finest grid, of {} widths and heights",
                               grids.size(), grids[0]->shape[1]);
  return layout;
}

Decoded decode_anchored(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const Size size = decoding.evidence.size;
  const auto constant = [&](const Shape& shape, const std::vector<float>& values) {
    return graph.add_constant(Tensor::from<float>(shape, values));
  };
  Values parts;
  for (Value* grid : anchored_grids(decoding.evidence)) {
    const Shape& shape = grid->shape;
    const auto doubled = [&](std::int64_t first) {
      return apply(graph, Function::Mul,
                   {apply(graph, Function::Sigmoid, {fields(graph, grid, first, 2)}), scalar(graph, 2)});
    };
    Value* places = grid_cells(graph, {static_cast<int>(shape[3]), static_cast<int>(shape[2])}, std::array{1}).places;
    places = apply(graph, Function::Sub, {reshape(graph, places, {shape[2], shape[3], 2}), scalar(graph, 0.5F)});
    Value* stride = constant({2}, {static_cast<float>(size.width) / static_cast<float>(shape[3]),
                                   static_cast<float>(size.height) / static_cast<float>(shape[2])});
    Value* centre = apply(graph, Function::Mul, {apply(graph, Function::Add, {doubled(0), places}), stride});
    Value* root = doubled(2);
    Value* anchors = constant({shape[1], 1, 1, 2}, decoding.evidence.metadata.anchors[parts.size()]);
    Value* sides = apply(graph, Function::Mul, {apply(graph, Function::Mul, {root, root}), anchors});
    const auto rows = [&](Value* values) {
      return reshape(graph, values, {shape[0], shape[1] * shape[2] * shape[3], values->shape[4]});
    };
    const auto scores = [&](std::int64_t first, std::int64_t count) {
      return rows(apply(graph, Function::Sigmoid, {fields(graph, grid, first, count)}));
    };
    parts.push_back(graph.add(ops::DecodeBoxes{},
                              {rows(concat(graph, {centre, sides}, 4)), scores(5, shape[4] - 5), scores(4, 1)}));
  }
  return {concat(graph, parts, 1)};
}

constexpr std::array kYunetStrides{8, 16, 32};
constexpr std::int64_t kYunetLandmarks = 5;

std::optional<Layout> measure_yunet(const Evidence& evidence) {
  Layout layout{.classes = 1, .certain = true, .keypoints = kYunetLandmarks, .labels = {"face"}};
  for (const int stride : kYunetStrides) {
    const std::int64_t cells = ceil_div(evidence.size.width, stride) * ceil_div(evidence.size.height, stride);
    for (const auto& [name, values] : {std::pair{"cls", 1L}, {"obj", 1L}, {"bbox", 4L}, {"kps", 2 * kYunetLandmarks}})
      if (!has_reals(evidence.find(fmt::format("{}_{}", name, stride)), {evidence.batch, cells, values}))
        return std::nullopt;
    layout.candidates += cells;
  }
  return layout;
}

Decoded decode_yunet(const Decoding& decoding) {
  Graph& graph = decoding.graph;
  const auto joined = [&](std::string_view name) {
    Values parts;
    for (const int stride : kYunetStrides) parts.push_back(decoding.evidence.find(fmt::format("{}_{}", name, stride)));
    return concat(graph, parts, 1);
  };
  const Cells cells = grid_cells(graph, decoding.evidence.size, kYunetStrides);
  Value* scores = apply(graph, Function::Sqrt, {apply(graph, Function::Mul, {joined("cls"), joined("obj")})});
  return {.candidates = graph.add(ops::DecodeBoxes{}, {boxes_from_cells(graph, joined("bbox"), cells), scores}),
          .keypoints = from_cells(graph, joined("kps"), cells)};
}

/// The picture's own size, rounded up to one of eight in each octave.
Size yunet_size(Size picture) {
  constexpr int kLongest = 4096;
  const double shrink = std::min(1.0, static_cast<double>(kLongest) / std::max(picture.width, picture.height));
  const auto side = [&](int length) {
    const auto wanted = static_cast<unsigned>(std::max(length * shrink, 1.0));
    return static_cast<int>(round_up(wanted, std::max(std::bit_floor(wanted) / 8, 32U)));
  };
  return {side(picture.width), side(picture.height)};
}

/// TensorFlow's exporter puts ":0" after a name.
Value* find_containing(const Evidence& evidence, std::string_view word) {
  for (const Port& output : evidence.outputs)
    if (output.name.find(word) != std::string::npos) return output.value;
  return nullptr;
}

std::optional<Layout> measure_detectnet(const Evidence& evidence) {
  const Value* coverage = find_containing(evidence, "output_cov");
  if (!has_reals(coverage, {evidence.batch, -1, -1, -1})) return std::nullopt;
  const Shape& shape = coverage->shape;
  if (!has_reals(find_containing(evidence, "output_bbox"), {shape[0], 4 * shape[1], shape[2], shape[3]}))
    return std::nullopt;
  return Layout{.candidates = shape[1] * shape[2] * shape[3], .classes = shape[1], .certain = true};
}

/// Each class has a box of its own in each cell: its four distances from the cell's corner.
Decoded decode_detectnet(const Decoding& decoding) {
  constexpr float kUnit = 35;  // Pixels.
  Graph& graph = decoding.graph;
  Value* coverage = find_containing(decoding.evidence, "output_cov");
  const Shape& shape = coverage->shape;
  const std::int64_t cells = shape[2] * shape[3];
  const std::int64_t stride = ceil_div(decoding.evidence.size.width, shape[3]);
  std::vector<float> origins;
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    const std::int64_t row = cell / shape[3];
    const float x = static_cast<float>(cell % shape[3] * stride) + 0.5F;
    const float y = static_cast<float>(row * stride) + 0.5F;
    origins.insert(origins.end(), {x, y, x, y});
  }
  Tensor classes(DataType::Float32, {shape[0], shape[1], cells});
  for (std::int64_t i = 0; i < std::ssize(classes); ++i) {
    const std::int64_t label = i / cells % shape[1];
    classes.values<float>()[i] = static_cast<float>(label);
  }

  Value* distances = swap_last_axes(
      graph, reshape(graph, find_containing(decoding.evidence, "output_bbox"), {shape[0], shape[1], 4, cells}));
  Value* units = graph.add_constant(Tensor::from<float>({4}, {-kUnit, -kUnit, kUnit, kUnit}));
  Value* corners = apply(
      graph, Function::Add,
      {apply(graph, Function::Mul, {distances, units}), graph.add_constant(Tensor::from<float>({cells, 4}, origins))});
  return {with_classes(graph, reshape(graph, corners, {shape[0], shape[1] * cells, 4}), coverage,
                       graph.add_constant(classes))};
}

constexpr std::array kHeads{
    Head{.name = "yolov5-raw",
         .task = "detect",
         .outputs = "for each grid, an output of N x anchors x H x W x (5 + classes)",
         .preprocessing = kYoloLetterbox,
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.25F,
         .iou = 0.45F,
         .measure = measure_anchored,
         .decode = decode_anchored},
    yolox_head<true>("yolox"), yolox_head<false>("yolox-decoded"),
    Head{.name = "yunet",
         .task = "detect",
         .outputs = "'cls_S', 'obj_S', 'bbox_S' and 'kps_S' for the strides 8, 16 and 32",
         .preprocessing = {.resize = Resize::Shrink, .bgr = true, .centred = false},
         .usual_size = {640, 640},
         .stride = 32,
         .conf = 0.6F,
         .iou = 0.3F,
         .measure = measure_yunet,
         .decode = decode_yunet,
         .size_for = yunet_size},
    Head{.name = "tao-detectnet",
         .task = "detect",
         .outputs = "'output_cov' of N x classes x H x W and 'output_bbox' of four times as many",
         .preprocessing = kUnitStretch,
         .usual_size = {960, 544},
         .stride = 16,
         .conf = 0.4F,
         .iou = 0.5F,
         .measure = measure_detectnet,
         .decode = decode_detectnet}};

}  // namespace

std::span<const Head> grid_heads() { return kHeads; }

}  // namespace lobula
