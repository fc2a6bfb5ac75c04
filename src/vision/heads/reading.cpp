// What comes down from the device for a batch, and the results made of it.
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "graph/ops/masks.h"
#include "vision/description/keys.h"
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

/// Of a row of ops::Nms whose further field is an angle.
OrientedBox oriented_box(std::span<const float> row, const Placement& placement) {
  constexpr double kQuarter = std::numbers::pi / 2;
  const auto& [input, across, down] = placement;
  const double cos = std::cos(double{row[7]});
  const double sin = std::sin(double{row[7]});
  // Stretching turns a side and changes its length.
  double width = std::abs(row[2] - row[0]) * std::hypot(cos / across.ratio, sin / down.ratio);
  double height = std::abs(row[3] - row[1]) * std::hypot(sin / across.ratio, cos / down.ratio);
  const double angle = std::atan2(sin / down.ratio, cos / across.ratio);
  // The same box, a quarter turn on, has its sides swapped.
  const double quarters = std::floor(angle / kQuarter);
  if (std::lround(quarters) % 2 != 0) std::swap(width, height);
  return {
      across.to_picture((row[0] + row[2]) / 2), down.to_picture((row[1] + row[3]) / 2), static_cast<float>(width),
      static_cast<float>(height),
      std::min(static_cast<float>(angle - quarters * kQuarter), std::nextafter(static_cast<float>(kQuarter), 0.0F))};
}

std::array<float, 4> box_around(const OrientedBox& turned) {
  std::array box{turned.x, turned.y, turned.x, turned.y};
  for (const auto& [x, y] : turned.corners())
    box = {std::min(box[0], x), std::min(box[1], y), std::max(box[2], x), std::max(box[3], y)};
  return box;
}

/// `words` are in the order of ops::Masks.
Mask unpack_mask(const ops::MaskRectangle& area, std::span<const std::uint32_t> words, const Placement& placement) {
  static constexpr auto kBytes = [] {
    std::array<std::array<std::uint8_t, 8>, 256> bytes{};
    for (unsigned i = 0; i < 256 * 8; ++i) bytes.at(i / 8).at(i % 8) = (i / 8 >> i % 8) & 1U;
    return bytes;
  }();
  Mask mask{placement.across.start + area.left, placement.down.start + area.top, area.width, area.height};
  const std::size_t size = static_cast<std::size_t>(area.width) * area.height;
  // Eight pixels go at once, and what passes the end of a row is overwritten by the next.
  mask.pixels.resize(size + 8);
  for (std::int64_t y = 0; y < area.height; ++y)
    for (std::int64_t x = 0; x < area.width; x += 8)
      std::memcpy(&mask.pixels[y * area.width + x], kBytes[words[x / 32 * area.height + y] >> x % 32 & 255U].data(), 8);
  mask.pixels.resize(size);
  return mask;
}

/// Gives each object its mask. Only the words that are in use come down.
void read_masks(Execution& execution, std::int64_t room, std::span<const Slot> slots, std::int64_t most_objects,
                std::span<Result> results) {
  const std::int64_t page_words = ops::Masks{}.capacity;
  const auto read = [&](std::size_t slot, std::int64_t first_word, std::span<std::byte> bytes) {
    const std::size_t word = slot * (4 * most_objects + page_words) + first_word;
    if (!bytes.empty()) execution.read_output(kDetails, word * sizeof(std::uint32_t), bytes);
  };
  std::vector<std::vector<ops::MaskRectangle>> areas(slots.size());
  std::vector<std::vector<std::uint32_t>> words(slots.size());
  std::int64_t longest = 0;
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    areas[slot].resize(results[slot].detections.size());
    read(slot, 0, std::as_writable_bytes(std::span(areas[slot])));
    std::int64_t count = 0;
    for (const ops::MaskRectangle& area : areas[slot]) count += area.words();
    words[slot].resize(count);
    longest = std::max(longest, count);
  }
  for (int page = 0; page * page_words < longest; ++page) {
    if (page > 0) {
      execution.set_input(kMaskTable, mask_table(room, slots, page));
      execution.run();
    }
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      const auto rest = std::span(words[slot]).subspan(std::min(page * page_words, std::ssize(words[slot])));
      read(slot, 4 * most_objects, std::as_writable_bytes(rest.first(std::min(page_words, std::ssize(rest)))));
    }
  }
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    std::span<const std::uint32_t> rest = words[slot];
    for (std::size_t i = 0; i < areas[slot].size(); rest = rest.subspan(areas[slot][i++].words()))
      results[slot].detections[i].mask = unpack_mask(areas[slot][i], rest, slots[slot].placement);
  }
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
    const std::size_t own = head_.own_outputs > 0 ? head_.own_outputs : description.outputs.size();
    const std::size_t count = head_.read != nullptr ? own : !objects ? 1 : info_.keypoints > 0 ? 3 : 2;
    for (std::size_t i = 0; i < count; ++i) outputs_.push_back(execution.output(i));
  }

  Result read(std::size_t slot, const PictureView& picture, const Placement& placement) const {
    Result result{.width = picture.width, .height = picture.height};
    if (head_.read != nullptr) {
      head_.read({outputs_, slot, placement, description_, options_.conf.value_or(info_.conf),
                  options_.iou.value_or(info_.iou)},
                 result);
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
      fail<ModelError>("{}: it found class {}, but {}; give --labels with one line for each class", description_.source,
                       id, count_labels(description_.metadata, labels));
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
      found.box = {across.to_picture(row[0]), down.to_picture(row[1]), across.to_picture(row[2]),
                   down.to_picture(row[3])};
      if (head_.task == "obb") found.box = box_around(found.xywhr.emplace(oriented_box(row, placement)));
      for (int side = 0; side < 4; ++side)
        found.box.at(side) = (side % 2 == 0 ? across : down).clip(found.box.at(side));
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
    const auto values = finite(share<float>(0, slot));
    const bool numbered = outputs_[0].shape().size() == 3;
    std::vector<std::pair<float, int>> ranking;  // The score is negated, so that the best sorts first.
    for (int i = 0; i < std::ssize(values); i += numbered ? 2 : 1)
      ranking.emplace_back(-values[i], numbered ? checked_class(values[i + 1]) : i);
    const auto best = std::span(ranking).first(std::min<std::size_t>(ranking.size(), options_.top));
    std::ranges::partial_sort(ranking, ranking.begin() + std::ssize(best));
    const float conf = options_.conf.value_or(info_.conf);
    for (const auto& [negated, id] : best)
      if (conf == 0 || -negated > conf) result.classes.push_back({id, name_of(id), -negated});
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
  if (description.task == "segment")
    read_masks(execution, room, slots, description.head.value().max_detections, results);
  return results;
}

}  // namespace lobula::pipeline
