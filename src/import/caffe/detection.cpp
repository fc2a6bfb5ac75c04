// The layers with which Caffe's forks end a detector: SSD's and YOLOv3's.
#include <cmath>

#include "base/limits.h"
#include "import/caffe/draft.h"
#include "import/operators/pieces.h"
#include "import/yolo_grids.h"

namespace lobula::caffe {
namespace {

/// The width and height of each of a cell's priors, in pixels.
std::vector<std::array<float, 2>> prior_sizes(const schema::PriorBox& p) {
  if (p.min_size().empty() || (!p.max_size().empty() && p.max_size_size() != p.min_size_size()))
    fail<ModelError>("it needs a min_size, and a max_size for each or for none; correct the prototxt");
  if (std::int64_t{p.min_size_size()} * p.aspect_ratio_size() > limits::kNetworkSide)
    fail<ModelError>("its priors are over the limit of {} for each cell", limits::kNetworkSide);
  std::vector<float> ratios{1};
  for (const float ratio : p.aspect_ratio()) {
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (p.flip()) ratios.push_back(1 / ratio);
  }
  std::vector<std::array<float, 2>> sizes;
  for (int i = 0; i < p.min_size_size(); ++i) {
    const float side = std::trunc(p.min_size(i));
    sizes.push_back({side, side});
    if (!p.max_size().empty()) {
      const float between = std::sqrt(side * std::trunc(p.max_size(i)));
      sizes.push_back({between, between});
    }
    for (const float ratio : std::span(ratios).subspan(1))
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  }
  return sizes;
}

/// The priors' corners as fractions of the picture, then their variances: [1, 2, 4 * priors].
Tensor priors_of(const schema::PriorBox& p, const Shape& grid, const Shape& picture) {
  const auto first_set = [](std::initializer_list<double> choices) {
    return *std::find_if(choices.begin(), choices.end() - 1, [](double choice) { return choice > 0; });
  };
  const std::array extent{first_set({1.0 * p.img_w(), 1.0 * p.img_size(), 1.0 * picture[3]}),
                          first_set({1.0 * p.img_h(), 1.0 * p.img_size(), 1.0 * picture[2]})};
  const std::array step{first_set({p.step_w(), p.step(), extent[0] / grid[3]}),
                        first_set({p.step_h(), p.step(), extent[1] / grid[2]})};
  if (p.variance_size() > 1 && p.variance_size() != 4)
    fail<ModelError>("it has {} variances, not 1 or 4; correct the prototxt", p.variance_size());
  const auto sizes = prior_sizes(p);
  operators::require_table_size(grid[2] * grid[3], 8 * std::ssize(sizes));
  const std::int64_t count = grid[2] * grid[3] * std::ssize(sizes) * 4;
  Tensor priors(DataType::Float32, {1, 2, count});
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t cell = i / 4 / std::ssize(sizes);
    const int axis = static_cast<int>(i % 2);
    const double centre =
        (static_cast<float>(axis == 0 ? cell % grid[3] : cell / grid[3]) + p.offset()) * step.at(axis);
    const double corner = (centre + sizes[i / 4 % sizes.size()].at(axis) * (i % 4 < 2 ? -0.5 : 0.5)) / extent.at(axis);
    priors.values<float>()[i] = static_cast<float>(p.clip() ? std::clamp(corner, 0.0, 1.0) : corner);
    priors.values<float>()[count + i] =
        p.variance().empty() ? 0.1F : p.variance(static_cast<int>(i % p.variance_size()));
  }
  return priors;
}

Names prior_box(Draft& net, const Layer& layer, const Names& bottoms) {
  require_bottoms(bottoms, 2);
  net.size_is_fixed = true;
  return {
      net.constant(priors_of(layer.prior_box_param(), net.picture_shape(bottoms[0]), net.picture_shape(bottoms[1])))};
}

/// Corners as fractions of the picture, from offsets [n, priors, 4].
Name decode_priors(Draft& net, const schema::DetectionOutput& p, Name offsets, const Name& table) {
  const auto apply = [&](const char* type, const Name& a, const Name& b) { return net.node(type, {a, b}); };
  const auto join = [&](const Name& a, const Name& b) {
    return net.node("Concat", {a, b}, {{"axis", std::int64_t{2}}});
  };
  const auto row = [&](int i) { return apply("Reshape", net.slice(table, 1, i, i + 1), net.integers({1, -1, 4})); };
  const auto half = [&](const Name& x, int i) { return net.slice(x, 2, 2 * i, 2 * i + 2); };
  const Name priors = row(0);
  if (!p.variance_encoded_in_target()) offsets = apply("Mul", offsets, row(1));
  if (p.code_type() == schema::DetectionOutput::CORNER) return apply("Add", offsets, priors);
  const Name size = apply("Sub", half(priors, 1), half(priors, 0));
  if (p.code_type() == schema::DetectionOutput::CORNER_SIZE)
    return apply("Add", apply("Mul", offsets, join(size, size)), priors);
  const Name middle = net.affine(apply("Add", half(priors, 0), half(priors, 1)), 0.5F);
  const Name centre = apply("Add", apply("Mul", half(offsets, 0), size), middle);
  const Name reach = apply("Mul", net.node("Exp", {half(offsets, 1)}), net.affine(size, 0.5F));
  return join(apply("Sub", centre, reach), apply("Add", centre, reach));
}

/// The network ends at every prior's box and scores. The head selects among them, so thresholds can change.
Names detection_output(Draft& net, const Layer& layer, const Names& bottoms) {
  require_bottoms(bottoms, 3);
  const schema::DetectionOutput& p = layer.detection_output_param();
  if (!p.share_location() || p.background_label_id() != 0 || p.nms_param().eta() != 1)
    fail<ModelError>("only share_location: true, background_label_id: 0 and eta: 1 are supported");
  const std::int64_t priors = element_count(net.shape_of(bottoms[2])) / 8;
  const std::int64_t classes = p.num_classes();
  const std::int64_t offsets = element_count(net.shape_of(bottoms[0]));
  const std::int64_t scores = element_count(net.shape_of(bottoms[1]));
  if (offsets != priors * 4 || scores != priors * classes)
    fail<ModelError>(
        "{} priors of {} classes need {} offsets and {} scores, but there are {} and {}; check num_classes", priors,
        classes, priors * 4, priors * classes, offsets, scores);
  const auto rows = [&](const Name& x) { return net.node("Reshape", {x, net.integers({0, priors, -1})}); };
  Name boxes = decode_priors(net, p, rows(bottoms[0]), bottoms[2]);
  if (p.clip()) boxes = net.node("Clip", {boxes, net.scalar(0), net.scalar(1)});
  const Name stem = layer.top().empty() ? layer.name() : layer.top(0);
  net.output(net.publish(boxes, stem + "/boxes"));
  net.output(net.publish(rows(bottoms[1]), stem + "/scores"));

  auto& metadata = net.network.metadata;
  metadata.insert({{"task", "detect"},
                   {"head", "caffe-ssd"},
                   {"lobula.conf", fmt::format("{}", p.confidence_threshold())},
                   {"lobula.iou", fmt::format("{}", p.nms_param().nms_threshold())}});
  if (p.keep_top_k() > 0)
    metadata["lobula.max_detections"] = std::to_string(std::min<std::int64_t>(p.keep_top_k(), limits::kMostDetections));
  if (p.nms_param().top_k() > 0) metadata["caffe.top_k"] = std::to_string(p.nms_param().top_k());
  if (net.depthwise) metadata.insert({{"lobula.mean", "127.5"}, {"lobula.std", "127.5"}});  // MobileNet-SSD.
  return {};
}

/// This layer has no settings: it stands for the three heads of YOLOv3, with the anchors that it has for COCO.
Names yolo(Draft& net, const Layer& /*layer*/, const Names& bottoms) {
  require_bottoms(bottoms, 3);
  std::vector<YoloGrid> grids;
  for (const Name& bottom : bottoms) {
    const Shape shape = net.picture_shape(bottom);
    grids.push_back({.tensor = bottom, .stride = 1.0 / shape[3], .classes = shape[1] / 3 - 5});
    if (shape[1] % 3 != 0 || grids.back().classes < 1)
      fail<ModelError>("'{}' has {} channels, not 3 x (5 + classes); correct the prototxt", bottom, shape[1]);
    net.output(bottom);
  }
  std::ranges::stable_sort(grids, {}, &YoloGrid::stride);
  grids[0].anchors = {10, 13, 16, 30, 33, 23};
  grids[1].anchors = {30, 61, 62, 45, 59, 119};
  grids[2].anchors = {116, 90, 156, 198, 373, 326};
  describe_yolo_grids(net.network, grids);
  net.network.metadata.insert({{"stride", "32"}, {"lobula.resize", "letterbox"}, {"lobula.iou", "0.5"}});
  return {};
}

}  // namespace

Kinds detection_layers() { return {{"detectionoutput", detection_output}, {"priorbox", prior_box}, {"yolo", yolo}}; }

}  // namespace lobula::caffe
