#include "vision/heads/custom.h"

#include <cmath>
#include <mutex>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/build.h"
#include "graph/ops/detection.h"
#include "lobula/extend.h"

namespace lobula {
namespace {

struct Registered {
  CustomHead custom;
  Head head;
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, Registered, std::less<>> heads;
};

/// Never destroyed, since models that point into it may run until the process ends.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

const Registered* find(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().heads.find(name);
  return found != registry().heads.end() ? &found->second : nullptr;
}

/// Nothing if the first axis does not hold the batch.
std::optional<Shape> shape_for_one(Shape shape, std::int64_t batch) {
  if (batch == 1) return shape;
  if (shape.empty() || shape[0] % batch != 0) return std::nullopt;
  shape[0] /= batch;
  return shape;
}

Decoded decode(const Decoding& decoding) {
  Decoded decoded;
  for (const Port& output : decoding.evidence.outputs) {
    Shape shape = shape_for_one(output.value->shape, decoding.evidence.batch).value();
    shape.insert(shape.begin(), decoding.evidence.batch);
    decoded.own.push_back(reshape(decoding.graph, output.value, shape));
  }
  return decoded;
}

NamedTensors outputs_of_slot(const Reading& reading) {
  NamedTensors outputs;
  for (std::size_t i = 0; i < reading.outputs.size(); ++i) {
    const Tensor& all = reading.outputs[i];
    Tensor one(all.type(), Shape(all.shape().begin() + 1, all.shape().end()));
    std::ranges::copy(all.bytes().subspan(reading.slot * one.bytes().size(), one.bytes().size()), one.bytes().begin());
    outputs[reading.description.outputs[i].name] = one;
  }
  return outputs;
}

void check(const Detection& found, const HeadInfo& head) {
  if (found.class_id < 0 || found.class_id >= head.classes || std::ssize(found.keypoints) != head.keypoints)
    fail<ModelError>("the head {} gave class {} with {} keypoints, where its fit has {} classes and {} keypoints",
                     head.name, found.class_id, found.keypoints.size(), head.classes, head.keypoints);
  const auto is_finite = [](float value) { return std::isfinite(value); };
  const auto is_placed = [&](const Keypoint& point) {
    return is_finite(point.x) && is_finite(point.y) && is_finite(point.score.value_or(0));
  };
  if (!is_finite(found.score) || !std::ranges::all_of(found.box, is_finite) ||
      !std::ranges::all_of(found.keypoints, is_placed))
    fail<ModelError>("the head {} gave a result that is not a number; try the precision fp32, and check its decode",
                     head.name);
}

/// Keeps the best of each class's overlapping boxes. Returns whether more than `most` would have stayed.
bool suppress(std::vector<Detection>& detections, float iou, std::size_t most) {
  std::ranges::stable_sort(detections, std::greater{}, &Detection::score);
  std::vector<Detection> kept;
  for (Detection& found : detections) {
    const auto hides_it = [&](const Detection& better) {
      return better.class_id == found.class_id && ops::Nms{}.hides(better.box.data(), found.box.data(), iou);
    };
    if (std::ranges::none_of(kept, hides_it)) kept.push_back(std::move(found));
    if (kept.size() > most) break;
  }
  const bool truncated = kept.size() > most;
  kept.resize(std::min(kept.size(), most));
  detections = std::move(kept);
  return truncated;
}

void read(const Reading& reading, Result& result) {
  const HeadInfo& head = reading.description.head.value();
  const auto& [input, across, down] = reading.placement;
  result.detections = find(head.name)->custom.decode(outputs_of_slot(reading), input, reading.conf);
  std::erase_if(result.detections, [&](const Detection& found) { return found.score <= reading.conf; });
  for (const Detection& found : result.detections) check(found, head);
  result.truncated = suppress(result.detections, reading.iou, head.max_detections);

  const std::vector<std::string>& labels = reading.description.labels;
  for (Detection& found : result.detections) {
    found.name = labels.empty() ? std::to_string(found.class_id) : labels.at(found.class_id);
    for (int side = 0; side < 4; ++side) {
      const Span& span = side % 2 == 0 ? across : down;
      found.box.at(side) = span.clip(span.to_picture(found.box.at(side)));
    }
    for (Keypoint& point : found.keypoints) point = {across.to_picture(point.x), down.to_picture(point.y), point.score};
    found.xywhr.reset();
    found.mask.reset();
  }
}

}  // namespace

void register_head(CustomHead custom) {
  const std::string name = custom.name;
  if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos)
    fail<InputError>("a head's name is of small letters, digits and hyphens, not '{}'", name);
  if (!custom.fit || !custom.decode) fail<InputError>("the head {} needs the functions fit and decode", name);
  if (custom.task != "detect" && custom.task != "pose")
    fail<InputError>("the head {} has the task '{}'; a registered head's is detect or pose", name, custom.task);
  const auto is_fraction = [](float value) { return value >= 0 && value <= 1; };
  const auto is_side = [](int side) { return side >= 1 && side <= limits::kNetworkSide; };
  if (!is_fraction(custom.conf) || !is_fraction(custom.iou) || !is_side(custom.size.width) ||
      !is_side(custom.size.height))
    fail<InputError>("the head {} needs a conf and an iou from 0 to 1, and sides from 1 to {}", name,
                     limits::kNetworkSide);
  if (custom.reads.empty()) custom.reads = "other outputs";
  const bool is_known = find_head(name) != nullptr;

  const std::scoped_lock lock(registry().mutex);
  if (is_known || registry().heads.contains(name))
    fail<InputError>("there is a head {} already; register it once, or under another name", name);
  auto& [kept, head] = registry().heads[name];
  kept = std::move(custom);
  head = {.name = kept.name,
          .task = kept.task,
          .outputs = kept.reads,
          .preprocessing = kept.preprocessing,
          .usual_size = kept.size,
          .conf = kept.conf,
          .iou = kept.iou,
          .decode = decode,
          .read = read};
}

const Head* find_custom_head(std::string_view name) {
  const Registered* found = find(name);
  return found != nullptr ? &found->head : nullptr;
}

std::vector<std::string> custom_head_names() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::string> names;
  for (const auto& [name, registered] : registry().heads) names.push_back(name);
  return names;
}

std::optional<Layout> measure_custom(const Head& head, const Evidence& evidence) {
  std::vector<TensorInfo> outputs;
  for (const auto& [name, value] : evidence.outputs) {
    const std::optional<Shape> shape = shape_for_one(value->shape, evidence.batch);
    if (!shape) return std::nullopt;
    outputs.push_back({name, value->type, *shape});
  }
  const std::optional<HeadFit> fit = find(head.name)->custom.fit(outputs);
  if (!fit) return std::nullopt;
  if (fit->classes < 1 || fit->classes > limits::kClasses || fit->candidates < 1 || fit->keypoints < 0)
    fail<ModelError>(
        "the head {} finds {} classes, {} candidates and {} keypoints; its fit must count one class and "
        "one candidate at least",
        head.name, fit->classes, fit->candidates, fit->keypoints);
  return Layout{.candidates = fit->candidates, .classes = fit->classes, .typical = true, .keypoints = fit->keypoints};
}

}  // namespace lobula
