// MTCNN's cascade as one graph. P-Net proposes faces on a pyramid of the picture, laid out as one mosaic; R-Net and
// O-Net each look at crops of what the stage before kept. Each stage has a fixed number of places, and unused ones
// score 0.
#include "import/caffe/mtcnn.h"

#include <cmath>

#include "base/arithmetic.h"
#include "graph/ops/crops.h"
#include "graph/ops/detection.h"
#include "import/instantiate.h"
#include "import/operators/pieces.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

using enum ops::Function;

constexpr int kWindow = 12;  // Pixels that one of P-Net's cells sees. The next cell is 2 further.
constexpr double kLevelRatio = 0.709;
constexpr float kProposalScore = 0.6F;
constexpr float kRefinedScore = 0.7F;
constexpr std::int64_t kProposalsForEachFace = 8;
constexpr float kMean = 127.5F;
constexpr float kScale = 1.0F / 128;
constexpr std::int64_t kLandmarks = 5;
// Fields of a row that Nms kept.
constexpr std::int64_t kScore = 4;
constexpr std::int64_t kFurther = 7;

/// One size of the picture, and its place in the mosaic.
struct Level {
  double scale = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t left = 0;
  std::int64_t top = 0;
};

/// Levels side by side, the tallest first. Corners are even, so that P-Net's cells fall on each level alike.
using Shelf = std::vector<Level>;

std::int64_t right_of(const Level& level) { return level.left + round_up(level.width, 2); }
std::int64_t bottom_of(const Level& level) { return level.top + round_up(level.height, 2); }

std::vector<Shelf> lay_out_pyramid(const Evidence& evidence) {
  const Size size = evidence.size;
  const auto scaled = [](int side, double scale) { return static_cast<std::int64_t>(std::ceil(side * scale)); };
  std::vector<Shelf> shelves;
  for (double scale = 1.0 * kWindow / evidence.metadata.min_face; std::min(size.width, size.height) * scale >= kWindow;
       scale *= kLevelRatio) {
    Level level{scale, scaled(size.width, scale), scaled(size.height, scale)};
    const auto shelf = std::ranges::find_if(
        shelves, [&](const Shelf& one) { return right_of(one.back()) + level.width <= right_of(shelves[0][0]); });
    if (shelf == shelves.end()) {
      level.top = shelves.empty() ? 0 : bottom_of(shelves.back()[0]);
      shelves.push_back({level});
    } else {
      level.left = right_of(shelf->back());
      level.top = shelf->back().top;
      shelf->push_back(level);
    }
  }
  return shelves;
}

/// Each new pixel is the mean of what it covers. Those past the picture repeat its edge.
Value* shrink(Graph& graph, Value* x, int axis, double scale, std::int64_t length) {
  const auto size = static_cast<double>(x->shape[axis]);
  operators::Taps taps(length, static_cast<std::int64_t>(std::ceil(1 / scale)) + 1);
  for (std::int64_t i = 0; i < length; ++i) {
    const double low = std::min(static_cast<double>(i) / scale, size - 1);
    const double high = std::min(low + 1 / scale, size);
    for (std::int64_t tap = 0; tap < taps.shape[1]; ++tap) {
      const double pixel = std::floor(low) + static_cast<double>(tap);
      taps.add(static_cast<std::int64_t>(std::min(pixel, size - 1)),
               std::max(std::min(high, pixel + 1) - std::max(low, pixel), 0.0) / (high - low));
    }
  }
  return taps.resample(graph, x, axis);
}

Value* make_mosaic(Graph& graph, Value* pictures, const std::vector<Shelf>& shelves) {
  Values rows;
  for (const Shelf& shelf : shelves) {
    Values parts;
    for (const Level& level : shelf) {
      const std::int64_t right = right_of(&level == &shelf.back() ? shelves[0][0] : level);
      Value* flattened = shrink(graph, pictures, 2, level.scale, bottom_of(shelf[0]) - level.top);
      parts.push_back(shrink(graph, flattened, 3, level.scale, right - level.left));
    }
    rows.push_back(concat(graph, parts, 3));
  }
  return concat(graph, rows, 2);
}

/// [rows * columns, 6] of each cell's box in the picture, 1, and its level's number; zeros for a cell across levels.
Tensor describe_cells(const std::vector<Shelf>& shelves, std::int64_t rows, std::int64_t columns) {
  Tensor cells(DataType::Float32, {rows * columns, 6});
  double number = 0;
  for (const Shelf& shelf : shelves) {
    for (const Level& level : shelf) {
      for (std::int64_t y = 0; level.top + y + kWindow <= bottom_of(level); y += 2) {
        for (std::int64_t x = 0; level.left + x + kWindow <= right_of(level); x += 2) {
          const std::array row{
              x / level.scale, y / level.scale, (x + kWindow) / level.scale, (y + kWindow) / level.scale, 1.0, number};
          std::ranges::copy(row, &cells.values<float>()[((level.top + y) / 2 * columns + (level.left + x) / 2) * 6]);
        }
      }
      ++number;
    }
  }
  return cells;
}

/// The places for faces after R-Net. There are only two numbers, so that canvases share the later stages' kernels.
std::int64_t capacity_for(const Evidence& evidence, const std::vector<Shelf>& shelves) {
  constexpr std::int64_t kLargeMosaic = 400'000;
  const std::int64_t pixels = right_of(shelves[0][0]) * bottom_of(shelves.back()[0]);
  return evidence.metadata.max_detections.value_or(pixels < kLargeMosaic ? 64 : 128);
}

class Cascade {
 public:
  explicit Cascade(const Decoding& decoding)
      : decoding_(decoding), graph_(decoding.graph), n_(decoding.evidence.batch) {}

  Decoded build() {
    const std::vector<Shelf> shelves = lay_out_pyramid(decoding_.evidence);
    const std::int64_t capacity = capacity_for(decoding_.evidence, shelves);
    // The usual second suppression, across levels at 0.7, is left out: their boxes overlap by 0.503 at most.
    const Values proposed = graph_.add_node(ops::Nms{capacity * kProposalsForEachFace},
                                            {propose(shelves), thresholds(kProposalScore, 0.5F)});

    const Look second = look(caffe::kRefining, proposed[0]);
    const Values refined = graph_.add_node(
        ops::Nms{capacity}, {join({second.boxes, second.verdict, second.offsets}), thresholds(kRefinedScore, 0.7F)});

    const Look third = look(caffe::kFinishing, refined[0]);
    Value* corner = reshape(graph_, fields(third.boxes, 0, 2), {n_, capacity, 2, 1});
    Value* sides = reshape(graph_, sides_of(third.boxes), {n_, capacity, 2, 1});
    Value* within = reshape(graph_, third.landmarks, {n_, capacity, 2, kLandmarks});
    Value* landmarks = reshape(graph_, combine(Add, corner, combine(Mul, within, sides)), third.landmarks->shape);
    const Values faces =
        graph_.add_node(ops::Nms{.capacity = capacity, .overlap = ops::Nms::Overlap::OverSmaller},
                        {join({regress(third.boxes, third.offsets), third.verdict, landmarks}), decoding_.thresholds});
    return {.own = {faces[0], faces[1], refined[1], proposed[1]}};
  }

 private:
  /// What a stage makes of each place, with n and the places for its first two axes.
  struct Look {
    Value* boxes;    ///< The squares that it saw.
    Value* verdict;  ///< The score, and a class of 0.
    Value* offsets;
    Value* landmarks;
  };

  Value* combine(ops::Function function, Value* a, Value* b) { return apply(graph_, function, {a, b}); }
  Value* fields(Value* rows, std::int64_t first, std::int64_t count) { return slice(graph_, rows, 2, first, count); }
  Value* join(Values parts) { return concat(graph_, std::move(parts), 2); }
  Value* sides_of(Value* boxes) { return combine(Sub, fields(boxes, 2, 2), fields(boxes, 0, 2)); }

  /// A conf below a stage's usual score lowers that too.
  Value* thresholds(float score, float overlap) {
    Value* lowest = combine(Min, slice(graph_, decoding_.thresholds, 1, 0, 1), scalar(graph_, score));
    return concat(graph_, {lowest, expand(graph_, scalar(graph_, overlap), {n_, 1})}, 1);
  }

  /// Adds a copy of the network, fed by `input`.
  Values run(const Network& network, Value* input) {
    const Graph part = instantiate(network, {input->shape});
    std::map<const Value*, Value*> copies{{part.inputs()[0].value, input}};
    for (const Node* node : part.nodes()) {
      Values inputs;
      for (const Value* one : node->inputs)
        inputs.push_back(one->constant ? graph_.add_constant(*one->constant) : copies.at(one));
      graph_.name_new_nodes(node->name);
      const Values outputs = graph_.add_node(node->op, inputs);
      for (std::size_t i = 0; i < outputs.size(); ++i) copies[node->outputs[i]] = outputs[i];
    }
    graph_.name_new_nodes("postprocess");
    Values outputs;
    for (const Port& output : part.outputs()) outputs.push_back(copies.at(output.value));
    return outputs;
  }

  /// A row for each cell, with its level for a class, and its offsets.
  Value* propose(const std::vector<Shelf>& shelves) {
    const bool transposed = decoding_.evidence.metadata.values.at(caffe::kMtcnnKey) == "transposed";
    Value* mosaic = make_mosaic(graph_, decoding_.pictures, shelves);
    Values maps = run(*decoding_.network, transposed ? swap_last_axes(graph_, mosaic) : mosaic);
    std::ranges::sort(maps, {}, [](const Value* map) { return map->shape[1]; });
    const std::int64_t rows = (mosaic->shape[2] - kWindow) / 2 + 1;
    const std::int64_t columns = (mosaic->shape[3] - kWindow) / 2 + 1;
    for (Value*& map : maps)
      map = reshape(graph_, transpose(graph_, map, transposed ? std::vector{0, 3, 2, 1} : std::vector{0, 2, 3, 1}),
                    {n_, rows * columns, map->shape[1]});
    Value* cells = expand(graph_, graph_.add_constant(describe_cells(shelves, rows, columns)), {n_, rows * columns, 6});
    return join(
        {fields(cells, 0, 4), combine(Mul, fields(maps[0], 1, 1), fields(cells, 4, 1)), fields(cells, 5, 1), maps[1]});
  }

  Value* regress(Value* boxes, Value* offsets) {
    Value* sides = sides_of(boxes);
    return combine(Add, boxes, combine(Mul, offsets, join({sides, sides})));
  }

  Value* square(Value* boxes) {
    Value* sides = sides_of(boxes);
    Value* longer = combine(Max, fields(sides, 0, 1), fields(sides, 1, 1));
    Value* growth = combine(Mul, combine(Sub, longer, sides), scalar(graph_, 0.5F));
    return join({apply(graph_, Round, {combine(Sub, fields(boxes, 0, 2), growth)}),
                 apply(graph_, Round, {combine(Add, fields(boxes, 2, 2), growth)})});
  }

  /// The networks were trained from MATLAB, so they take their crops transposed.
  Look look(const caffe::MtcnnStage& stage, Value* kept) {
    Value* boxes = square(regress(fields(kept, 0, 4), fields(kept, kFurther, 4)));
    Value* crops = graph_.add(ops::Crops{stage.side, -kMean * kScale}, {decoding_.pictures, boxes});
    Values outputs = run(caffe::mtcnn_stage(*decoding_.network, stage), swap_last_axes(graph_, crops));
    for (Value*& output : outputs) output = reshape(graph_, output, {n_, kept->shape[1], output->shape[1]});
    Value* score = combine(Mul, fields(outputs[0], 1, 1), apply(graph_, Sign, {fields(kept, kScore, 1)}));
    return {boxes, combine(Mul, score, graph_.add_constant(Tensor::from<float>({2}, {1, 0}))), outputs[1],
            outputs.back()};
  }

  const Decoding& decoding_;
  Graph& graph_;
  std::int64_t n_;
};

std::optional<Layout> measure(const Evidence& evidence) {
  const auto is_map = [&](const Port& port) { return Evidence::has_shape(port.value, {evidence.batch, -1, -1, -1}); };
  if (!evidence.metadata.values.contains(caffe::kMtcnnKey) || evidence.outputs.size() != 2 ||
      !std::ranges::all_of(evidence.outputs, is_map))
    return std::nullopt;
  const std::vector<Shelf> shelves = lay_out_pyramid(evidence);
  if (shelves.empty()) return std::nullopt;
  return Layout{.candidates = capacity_for(evidence, shelves),
                .classes = 1,
                .certain = true,
                .keypoints = kLandmarks,
                .labels = {"face"}};
}

Decoded decode(const Decoding& decoding) {
  if (decoding.network == nullptr) fail<ModelError>("MTCNN's cascade cannot be built without its later networks");
  return Cascade(decoding).build();
}

void read(const Reading& reading, Result& result) {
  const auto& [input, across, down] = reading.placement;
  const Shape& shape = reading.outputs[0].shape();
  const auto count = [&](std::size_t output) { return reading.outputs[output].values<std::int32_t>()[reading.slot]; };
  result.truncated = count(2) > shape[1] || count(3) > shape[1] * kProposalsForEachFace;
  for (std::int64_t i = 0; i < count(1); ++i) {
    const float* row = &reading.outputs[0].values<float>()[(reading.slot * shape[1] + i) * shape[2]];
    Detection face{.name = reading.description.labels.at(0), .score = row[kScore]};
    for (int side = 0; side < 4; ++side) {
      const Span& span = side % 2 == 0 ? across : down;
      face.box.at(side) = span.clip(span.to_picture(row[side]));
    }
    for (const float* x = row + kFurther; x < row + kFurther + kLandmarks; ++x)
      face.keypoints.push_back({across.to_picture(x[0]), down.to_picture(x[kLandmarks])});
    result.detections.push_back(std::move(face));
  }
}

/// The picture keeps its own pixels, on the smallest of a few canvases that holds it.
Size size_for(Size picture) {
  const auto holding = [](int side) {
    for (const int canvas : {256, 512, 768, 1088, 1280, 1920, 2560})
      if (side <= canvas) return canvas;
    return 4096;
  };
  return {holding(picture.width), holding(picture.height)};
}

constexpr std::array kHeads{Head{.name = "mtcnn",
                                 .task = "detect",
                                 .outputs = "MTCNN's det1.prototxt, with det2 and det3 beside it, at a size that holds "
                                            "its min_face",
                                 .preprocessing = {.resize = Preprocessing::Resize::Shrink,
                                                   .mean = {kMean, kMean, kMean},
                                                   .scale = {kScale, kScale, kScale},
                                                   .centred = false},
                                 .usual_size = {1280, 768},
                                 .stride = 1,
                                 .conf = 0.7F,
                                 .iou = 0.7F,
                                 .measure = measure,
                                 .decode = decode,
                                 .size_for = size_for,
                                 .read = read,
                                 .own_outputs = 4}};

}  // namespace

std::span<const Head> mtcnn_heads() { return kHeads; }

}  // namespace lobula
