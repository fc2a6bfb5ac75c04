#include "stream/analytics/second_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "lobula/error.h"
#include "stream/analytics/load_model.h"

namespace lobula::stream {
namespace {

ModelOptions beside(ModelOptions options, const ModelOptions& first) {
  if (options.device == "auto") options.device = first.device;
  if (options.threads == 0) options.threads = first.threads;
  options.notice = first.notice;
  return options;
}

/// The same pixels, wherever they lie. It has one at least.
PictureView crop(const PictureView& frame, const std::array<float, 4>& box) {
  const bool nv12 = frame.format == PixelFormat::Nv12;
  const int step = nv12 ? 2 : 1;  // A crop must not start between two pixels that share their colour.
  const int left = std::clamp(static_cast<int>(box[0]), 0, frame.width - 1) / step * step;
  const int top = std::clamp(static_cast<int>(box[1]), 0, frame.height - 1) / step * step;
  const auto end = [&](float edge, int start, int side) {
    const int pixels = std::max(static_cast<int>(std::ceil(edge)), start + 1);
    return std::min((pixels + step - 1) / step * step, side);
  };
  PictureView part = frame;
  part.pixels = frame.row(top) + left * bytes_per_pixel(frame.format);
  part.width = end(box[2], left, frame.width) - left;
  part.height = end(box[3], top, frame.height) - top;
  if (nv12) part.chroma = (frame.chroma ? frame.chroma : frame.row(frame.height)) + top / 2 * frame.pitch + left;
  if (frame.format == PixelFormat::PlanarRgb && frame.plane_pitch == 0) part.plane_pitch = frame.pitch * frame.height;
  return part;
}

}  // namespace

SecondModel::SecondModel(const SecondModelSettings& settings, const ModelOptions& first, const Classes& first_classes)
    : settings_(settings),
      takes_(first_classes.select(settings.classes, "a second model's classes")),
      model_(load_model(settings.model, beside(settings.model.options, first))),
      classes_(model_.description(), settings.model) {
  if (model_.description().task == "matte")
    throw ModelError(
        fmt::format("{}: it gives no class; a second model must classify or detect", settings.model.source));
  validate(settings.model.run);
}

bool SecondModel::takes(const Detection& object, float scale) const {
  const auto& [left, top, right, bottom] = object.box;
  return takes_.contains(object.class_id) && (right - left) * scale >= settings_.min_size.width &&
         (bottom - top) * scale >= settings_.min_size.height;
}

std::optional<ClassScore> SecondModel::best_of(const Result& result) const {
  ClassScore best;
  if (!result.classes.empty()) {
    best = result.classes.front();
  } else if (!result.detections.empty()) {
    best = {.class_id = result.detections.front().class_id, .score = result.detections.front().score};
  } else {
    return std::nullopt;
  }
  best.name = classes_.name(best.class_id);
  const std::optional<float>& conf = settings_.model.run.conf;
  return !conf || best.score > *conf ? std::optional(best) : std::nullopt;
}

std::vector<std::optional<ClassScore>> SecondModel::label(const PictureView& frame,
                                                          std::span<const std::array<float, 4>> boxes) const {
  constexpr std::size_t kLargestBatch = 32;
  std::vector<std::optional<ClassScore>> labels;
  while (labels.size() < boxes.size()) {
    // Each size of batch is compiled, and a model keeps only a few, so they are all powers of two.
    std::vector<PictureView> crops(std::min(std::bit_floor(boxes.size() - labels.size()), kLargestBatch));
    for (std::size_t i = 0; i < crops.size(); ++i) crops[i] = crop(frame, boxes[labels.size() + i]);
    for (const Result& result : model_.run(crops, settings_.model.run)) labels.push_back(best_of(result));
  }
  return labels;
}

}  // namespace lobula::stream
