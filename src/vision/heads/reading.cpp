// What comes down from the device for a batch, and the results made of it.
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "vision/heads/head.h"
#include "vision/heads/pipeline.h"

namespace lobula::pipeline {
namespace {

/// Where the centre of each of a span's pixels lies on a map of `cells` that spans the network's input.
std::vector<float> map_positions(const Span& span, int input, std::int64_t cells) {
  const double scale = static_cast<double>(cells) / input;
  // The padding says nothing of the picture, so no cell whose centre lies in it is read.
  const double first = std::min<double>(std::ceil(span.offset * scale - 0.5), cells - 1);
  const double last = std::max(first, std::floor((span.offset + span.resized) * scale - 0.5));
  std::vector<float> positions(span.length);
  for (int i = 0; i < span.length; ++i)
    positions[i] = std::clamp((span.offset + (i + 0.5) * span.resized / span.length) * scale - 0.5, first, last);
  return positions;
}

class Reader {
 public:
  Reader(Execution& execution, std::int64_t room, const Description& description, const RunOptions& options)
      : execution_(execution),
        room_(room),
        description_(description),
        info_(description.head.value()),
        head_(*find_head(info_.name)),
        options_(options) {
    const bool objects = head_.task != "classify" && head_.task != "semantic" && head_.task != "matte";
    const std::size_t count = head_.read != nullptr ? head_.own_outputs : !objects ? 1 : info_.keypoints > 0 ? 3 : 2;
    for (std::size_t i = 0; i < count; ++i) outputs_.push_back(execution.output(i));
  }

  Result read(std::size_t slot, const PictureView& picture, const Placement& placement) const {
    Result result{.width = picture.width, .height = picture.height};
    if (head_.read != nullptr) {
      result.detections = head_.read({outputs_, slot, placement, description_, options_.conf.value_or(info_.conf),
                                      options_.iou.value_or(info_.iou)});
    } else if (head_.task == "classify") {
      read_classes(slot, result);
    } else if (head_.task == "semantic") {
      read_class_map(slot, placement, result);
    } else if (head_.task == "matte") {
      read_matte(slot, placement, result);
    } else {
      read_objects(slot, placement, result);
    }
    return result;
  }

 private:
  template <class T>
  std::span<const T> share(std::size_t output, std::size_t slot) const {
    const std::size_t size = outputs_[output].size() / room_;
    return outputs_[output].values<T>().subspan(slot * size, size);
  }

  std::span<const float> finite(std::span<const float> values) const {
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      fail<ModelError>("{}: it gave a result that is not a number; try --precision fp32, and check its weights",
                       description_.source);
    return values;
  }

  /// A network that picks its own classes may give any number.
  int checked_class(double id) const {
    const std::int64_t labels = std::ssize(description_.labels);
    if (id < 0 || id != std::floor(id) || id >= limits::kClasses)
      fail<ModelError>("{}: the head {} reads {} where a class's number should be; choose another --head",
                       description_.source, head_.name, id);
    if (labels > 0 && id >= labels)
      fail<ModelError>("{}: it found class {}, but there are {} labels; give --labels with one line for each class",
                       description_.source, id, labels);
    return static_cast<int>(id);
  }

  std::string name_of(int id) const {
    return description_.labels.empty() ? std::to_string(id) : description_.labels[id];
  }

  void read_objects(std::size_t slot, const Placement& placement, Result& result) const {
    const auto& [input, across, down] = placement;
    const std::int64_t capacity = outputs_[kDetections].shape()[1];
    const std::int64_t fields = outputs_[kDetections].shape()[2];
    const std::int64_t count = share<std::int32_t>(kCounts, slot)[0];
    result.truncated = count > capacity;
    for (std::int64_t i = 0; i < std::min(count, capacity); ++i) {
      const auto row = finite(share<float>(kDetections, slot).subspan(i * fields, fields));
      const int id = checked_class(row[5] + head_.first_class);
      Detection& found = result.detections.emplace_back(Detection{id, name_of(id), row[4]});
      for (int side = 0; side < 4; ++side) {
        const Span& span = side % 2 == 0 ? across : down;
        found.box.at(side) = span.clip(span.to_picture(row[side]));
      }
      if (info_.keypoints > 0) found.keypoints = read_keypoints(slot, i, placement);
    }
  }

  std::vector<Keypoint> read_keypoints(std::size_t slot, std::int64_t object, const Placement& placement) const {
    const std::int64_t size = outputs_[kDetails].shape()[2];
    const std::int64_t step = size / info_.keypoints;
    const auto values = finite(share<float>(kDetails, slot).subspan(object * size, size));
    std::vector<Keypoint> points;
    for (std::int64_t at = 0; at < size; at += step)
      points.push_back({placement.across.to_picture(values[at]), placement.down.to_picture(values[at + 1]),
                        step > 2 ? std::optional(values[at + 2]) : std::nullopt});
    return points;
  }

  void read_classes(std::size_t slot, Result& result) const {
    const auto scores = finite(share<float>(0, slot));
    std::vector<int> ids(scores.size());
    std::iota(ids.begin(), ids.end(), 0);
    const auto best = std::span(ids).first(std::min<std::size_t>(ids.size(), options_.top));
    std::ranges::partial_sort(ids, ids.begin() + std::ssize(best), {},
                              [&](int id) { return std::pair(-scores[id], id); });
    const float conf = options_.conf.value_or(info_.conf);
    for (const int id : best)
      if (conf == 0 || scores[id] > conf) result.classes.push_back({id, name_of(id), scores[id]});
  }

  void read_class_map(std::size_t slot, const Placement& placement, Result& result) const {
    const Shape& shape = outputs_[0].shape();
    const auto map = share<std::int32_t>(0, slot);
    const auto [lowest, highest] = std::ranges::minmax(map);
    checked_class(lowest);
    checked_class(highest);
    std::vector<std::int64_t> columns;
    for (const float x : map_positions(placement.across, placement.input.width, shape[2]))
      columns.push_back(std::lround(x));
    result.class_map.reserve(columns.size() * placement.down.length);
    for (const float y : map_positions(placement.down, placement.input.height, shape[1])) {
      const auto row = map.subspan(std::lround(y) * shape[2]);
      for (const std::int64_t x : columns) result.class_map.push_back(row[x]);
    }
    result.classes = class_shares(result.class_map, description_);
  }

  void read_matte(std::size_t slot, const Placement& placement, Result& result) const {
    const Shape& shape = outputs_[0].shape();
    const auto map = finite(share<float>(0, slot));
    const std::vector<float> columns = map_positions(placement.across, placement.input.width, shape[2]);
    const auto between = [](float position, std::int64_t size, const auto& value) {
      const auto before = static_cast<std::int64_t>(position);
      return std::lerp(value(before), value(std::min(before + 1, size - 1)), position - static_cast<float>(before));
    };
    result.matte.reserve(columns.size() * placement.down.length);
    std::vector<float> row(shape[2]);
    for (const float y : map_positions(placement.down, placement.input.height, shape[1])) {
      for (std::int64_t x = 0; x < shape[2]; ++x)
        row[x] = std::clamp(between(y, shape[1], [&](std::int64_t i) { return map[i * shape[2] + x]; }), 0.0F, 1.0F);
      for (const float x : columns)
        result.matte.push_back(between(x, shape[2], [&](std::int64_t i) { return row[i]; }));
    }
  }

  Execution& execution_;
  std::int64_t room_;
  const Description& description_;
  const HeadInfo& info_;
  const Head& head_;
  const RunOptions& options_;
  std::vector<Tensor> outputs_;
};

}  // namespace

std::vector<ClassScore> class_shares(std::span<const std::int32_t> class_map, const Description& description) {
  std::vector<std::int64_t> pixels(std::ranges::max(class_map) + 1);
  for (const std::int32_t id : class_map) ++pixels[id];
  std::vector<ClassScore> shares;
  for (int id = 0; id < std::ssize(pixels); ++id)
    if (pixels[id] > 0)
      shares.push_back({id, description.labels.empty() ? std::to_string(id) : description.labels.at(id),
                        static_cast<float>(static_cast<double>(pixels[id]) / class_map.size())});
  std::ranges::stable_sort(shares, std::greater{}, &ClassScore::score);
  return shares;
}

std::vector<Result> read_results(Execution& execution, std::int64_t room, std::span<const Slot> slots,
                                 const Description& description, const RunOptions& options) {
  const Reader reader(execution, room, description, options);
  std::vector<Result> results;
  for (const Slot& slot : slots) results.push_back(reader.read(results.size(), slot.picture, slot.placement));
  return results;
}

}  // namespace lobula::pipeline
