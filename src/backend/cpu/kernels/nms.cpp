// Suppression that reads its inputs in place, sorts only as far as it gets, and measures only boxes that are near.
#include <cmath>
#include <limits>
#include <unordered_map>

#include "backend/cpu/kernels/kernels.h"
#include "graph/ops/detection.h"

namespace lobula::cpu {
namespace {

using Overlap = ops::Nms::Overlap;

constexpr Index kScore = 4;
constexpr Index kClass = 5;
constexpr Index kFurtherFields = 6;
constexpr Index kFirstSort = 1024;
constexpr float kEverywhere = std::numeric_limits<float>::infinity();

using Fields = std::array<float, kFurtherFields + 1>;  // All that an overlap depends on.

/// One picture's part of an operand.
struct Matrix {
  float* data = nullptr;
  Index row_step = 0;
  Index column_step = 0;

  float& operator()(Index row, Index column) const { return data[row * row_step + column * column_step]; }
};

struct Entry {
  float score;
  std::uint32_t number;  ///< Of the candidate, or of the pair.

  bool operator<(const Entry& other) const {
    return score != other.score ? score > other.score : number < other.number;
  }
};

/// Two boxes can overlap by more than the threshold only if these rectangles of theirs touch.
struct Reach {
  float left, top, right, bottom;
};

Reach reach_of(const ops::Nms& nms, const Fields& box, float threshold) {
  const auto [left, right] = std::minmax(box[0], box[2]);
  const auto [top, bottom] = std::minmax(box[1], box[3]);
  if (nms.overlap != Overlap::ProbIou) {
    if (threshold < 0 || (threshold == 0 && nms.inclusive_overlap))
      return {-kEverywhere, -kEverywhere, kEverywhere, kEverywhere};
    const float margin = std::max(nms.intersection_margin, 0.0F);
    return {left - margin, top - margin, right + margin, bottom + margin};
  }
  // The Bhattacharyya distance is at least the centres' squared distance over four times the sum of the variances,
  // unless a box is so small that the formula's epsilon counts.
  const float width = right - left;
  const float height = bottom - top;
  const float ratio = -4.1F * std::log(threshold * (2 - threshold)) + 0.01F;
  const bool is_bounded = threshold > 1e-3F && threshold <= 1 && width * height > 1;
  const float radius = is_bounded ? std::sqrt(ratio * (width * width + height * height) / 12) : kEverywhere;
  const float x = (left + right) / 2;
  const float y = (top + bottom) / 2;
  return {x - radius, y - radius, x + radius, y + radius};
}

/// The boxes of one class that may remove later ones.
class Rivals {
 public:
  void add(const Fields& box, const Reach& reach) {
    const std::size_t lane = boxes_.size() % kLanes;
    if (lane == 0) groups_.emplace_back();
    Group& group = groups_.back();
    std::tie(group.left.at(lane), group.top.at(lane), group.right.at(lane), group.bottom.at(lane)) =
        std::tie(reach.left, reach.top, reach.right, reach.bottom);
    boxes_.push_back(box);
  }

  bool hide(const ops::Nms& nms, const Fields& box, const Reach& reach, float threshold) const {
    for (std::size_t first = 0; first < boxes_.size(); first += kLanes) {
      const Group& group = groups_[first / kLanes];
      std::array<int, kLanes> touches{};
      int any = 0;
      for (std::size_t i = 0; i < kLanes; ++i) {
        touches[i] = static_cast<int>(group.right[i] >= reach.left) & static_cast<int>(group.left[i] <= reach.right) &
                     static_cast<int>(group.bottom[i] >= reach.top) & static_cast<int>(group.top[i] <= reach.bottom);
        any |= touches[i];
      }
      for (std::size_t i = 0; any != 0 && i < std::min(kLanes, boxes_.size() - first); ++i)
        if (touches[i] != 0 && nms.hides(boxes_[first + i].data(), box.data(), threshold)) return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kLanes = 16;
  /// Reaches side by side, so that the compiler compares them as vectors.
  struct Group {
    std::array<float, kLanes> left, top, right, bottom;
  };

  std::vector<Fields> boxes_;
  std::vector<Group> groups_;
};

class NmsKernel final : public Kernel {
 public:
  NmsKernel(const Step& step, Preparation& preparation)
      : nms_(*step.op.as<ops::Nms>()),
        shape_(step.inputs[0].shape),
        classes_(step.inputs.size() == 3 ? step.inputs[2].shape[2] : 0) {
    const auto place = [&](const View& view) { return Place{preparation.address(view), view.strides}; };
    rows_ = place(step.inputs[0]);
    thresholds_ = place(step.inputs[1]);
    scores_ = place(step.inputs[classes_ > 0 ? 2 : 0]);
    kept_ = place(step.outputs[0]);
    counts_ = place(step.outputs[1]);
  }

  void run(const Workspace& workspace) const override {
    workspace.for_each(shape_[0], [&](Index picture, float* /*scratch*/) {
      const Matrix rows = rows_.of(workspace, picture);
      const Matrix thresholds = thresholds_.of(workspace, picture);
      const Matrix kept = kept_.of(workspace, picture);
      const Index count =
          suppress(entries_of(rows, scores_.of(workspace, picture), thresholds(0, 0)), rows, thresholds(0, 1), kept);
      for (Index slot = count; slot < nms_.capacity; ++slot)
        for (Index field = 0; field <= shape_[2]; ++field) kept(slot, field) = 0;
      reinterpret_cast<std::int32_t*>(workspace.bytes(counts_.address))[picture * counts_.strides[0]] =
          static_cast<std::int32_t>(count);
    });
  }

 private:
  struct Place {
    Address address;
    Strides strides;

    Matrix of(const Workspace& workspace, Index picture) const {
      return {workspace.floats(address) + picture * strides[0], strides[1], strides.back()};
    }
  };

  std::vector<Entry> entries_of(const Matrix& rows, const Matrix& scores, float least) const {
    const auto passes = [&](float score) { return nms_.inclusive_score ? score >= least : score > least; };
    std::vector<Entry> entries;
    for (Index candidate = 0; candidate < shape_[1]; ++candidate) {
      const float best = rows(candidate, kScore);
      if (!passes(best)) continue;
      if (classes_ == 0) entries.push_back({best, static_cast<std::uint32_t>(candidate)});
      for (Index label = 0; label < classes_; ++label)
        if (const float score = scores(candidate, label); passes(score) && score <= best)
          entries.push_back({score, static_cast<std::uint32_t>(candidate * classes_ + label)});
    }
    return entries;
  }

  /// Returns how many survive, up to one more than the capacity.
  Index suppress(std::vector<Entry> entries, const Matrix& rows, float threshold, const Matrix& kept) const {
    const Index entrants = nms_.entrants > 0 ? std::min(nms_.entrants, std::ssize(entries)) : std::ssize(entries);
    std::unordered_map<float, Rivals> by_class;
    Index count = 0;
    auto sorted = entries.begin();
    for (auto entry = entries.begin(); entry != entries.begin() + entrants && count <= nms_.capacity; ++entry) {
      if (entry == sorted) {
        sorted += std::min<Index>(kFirstSort + 2 * (sorted - entries.begin()), entries.end() - sorted);
        std::nth_element(entry, sorted, entries.end());
        std::sort(entry, sorted);
      }
      const Index candidate = classes_ > 0 ? entry->number / classes_ : entry->number;
      Fields box{};
      for (Index field = 0; field < std::min(shape_[2], std::ssize(box)); ++field)
        box.at(field) = rows(candidate, field);
      box[kScore] = entry->score;
      if (classes_ > 0) box[kClass] = static_cast<float>(entry->number % classes_);
      if (!survives(box, threshold, by_class[nms_.across_classes ? 0 : box[kClass]])) continue;
      if (count < nms_.capacity) write(box, rows, candidate, kept, count);
      ++count;
    }
    return count;
  }

  bool survives(const Fields& box, float threshold, Rivals& rivals) const {
    if (nms_.overlap == Overlap::None) return true;
    const Reach reach = reach_of(nms_, box, threshold);
    const bool hidden = rivals.hide(nms_, box, reach, threshold);
    if (!hidden || !nms_.greedy) rivals.add(box, reach);
    return !hidden;
  }

  void write(const Fields& box, const Matrix& rows, Index candidate, const Matrix& kept, Index slot) const {
    for (Index field = 0; field < kFurtherFields; ++field) kept(slot, field) = box.at(field);
    kept(slot, kFurtherFields) = static_cast<float>(candidate);
    for (Index field = kFurtherFields; field < shape_[2]; ++field) kept(slot, field + 1) = rows(candidate, field);
  }

  ops::Nms nms_;
  Shape shape_;    ///< Of the rows.
  Index classes_;  ///< 0 if a row is one entry.
  Place rows_;
  Place thresholds_;
  Place scores_;
  Place kept_;
  Place counts_;
};

}  // namespace

std::unique_ptr<Kernel> make_nms(const Step& step, Preparation& preparation) {
  return step.op.is<ops::Nms>() ? std::make_unique<NmsKernel>(step, preparation) : nullptr;
}

}  // namespace lobula::cpu
