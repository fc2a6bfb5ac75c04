// Finds the boxes that touch a given one, without looking at all the others.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

namespace lobula::tracking {

/// Left, top, right and bottom.
using Box = std::array<float, 4>;

/// Intersection over union.
inline float overlap(const Box& a, const Box& b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(width > 0 && height > 0)) return 0;
  const float shared = width * height;
  return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

/// A tree that halves the boxes by their centres, again and again. Each node is the middle item of its range.
class BoxIndex {
 public:
  struct Item {
    Box box;
    int index = 0;
    Box bounds{};  ///< Of its whole range.
    int axis = 0;  ///< Along which its range is halved.
  };

  explicit BoxIndex(std::vector<Item> items) : items_(std::move(items)) { arrange(0, static_cast<int>(items_.size())); }

  /// Calls `use` with the index of each box that touches `box`, those with near centres first. In a heap of boxes it
  /// stops early, so that the work for a frame is never the square of its detections.
  template <class Use>
  void for_each_touching(const Box& box, const Use& use) const {
    constexpr int kMostNodes = 256;
    int budget = kMostNodes;
    search(0, static_cast<int>(items_.size()), box, use, budget);
  }

 private:
  static float twice_centre(const Box& box, int axis) { return box[axis] + box[axis + 2]; }
  static bool touch(const Box& a, const Box& b) { return a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]; }

  void arrange(int begin, int end) {
    if (begin == end) return;
    Box all = items_[begin].box;
    Box centres{twice_centre(all, 0), twice_centre(all, 1), twice_centre(all, 0), twice_centre(all, 1)};
    for (int i = begin + 1; i < end; ++i) {
      const Box& box = items_[i].box;
      for (const int axis : {0, 1}) {
        all[axis] = std::min(all[axis], box[axis]);
        all[axis + 2] = std::max(all[axis + 2], box[axis + 2]);
        centres[axis] = std::min(centres[axis], twice_centre(box, axis));
        centres[axis + 2] = std::max(centres[axis + 2], twice_centre(box, axis));
      }
    }
    const int axis = centres[2] - centres[0] >= centres[3] - centres[1] ? 0 : 1;
    const int middle = (begin + end) / 2;
    std::nth_element(
        items_.begin() + begin, items_.begin() + middle, items_.begin() + end,
        [&](const Item& a, const Item& b) { return twice_centre(a.box, axis) < twice_centre(b.box, axis); });
    items_[middle].bounds = all;
    items_[middle].axis = axis;
    arrange(begin, middle);
    arrange(middle + 1, end);
  }

  template <class Use>
  void search(int begin, int end, const Box& box, const Use& use, int& budget) const {
    if (begin == end || budget == 0) return;
    const int middle = (begin + end) / 2;
    const Item& node = items_[middle];
    if (!touch(node.bounds, box)) return;
    --budget;
    if (touch(node.box, box)) use(node.index);
    const bool lower_first = twice_centre(box, node.axis) < twice_centre(node.box, node.axis);
    for (const bool lower : {lower_first, !lower_first})
      search(lower ? begin : middle + 1, lower ? middle : end, box, use, budget);
  }

  std::vector<Item> items_;
};

}  // namespace lobula::tracking
