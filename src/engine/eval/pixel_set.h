#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lobula/options.h"

namespace lobula::eval {

/// A set of a picture's pixels. As in COCO, they are numbered down each column in turn.
class PixelSet {
 public:
  PixelSet() = default;
  /// From the lengths of runs, the first of them outside. Throws InputError unless they fill the picture.
  static PixelSet from_runs(std::span<const std::int64_t> runs, Size picture);
  /// From the same in COCO's compressed text.
  static PixelSet from_text(std::string_view counts, Size picture);
  /// From the x and y of each corner, with the very pixels that COCO's tools take.
  static PixelSet from_polygon(std::span<const double> corners, Size picture);

  std::int64_t area() const;
  std::int64_t shared_with(const PixelSet& other) const;
  void add(const PixelSet& other);

 private:
  struct Run {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  std::vector<Run> runs_;  ///< In order, and apart from each other.
};

}  // namespace lobula::eval
