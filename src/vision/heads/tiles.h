// A large picture as overlapping tiles, and their results as one. Descriptions here must have a head.
#pragma once

#include <span>
#include <vector>

#include "lobula/results.h"
#include "vision/heads/placement.h"

namespace lobula {

class Tiles {
 public:
  /// Throws InputError for a task that cannot be tiled, and past the limit on tiles.
  Tiles(Size picture, const Tiling& tiling, const Description& description);

  /// The tiles row by row. For objects, the whole picture follows, to find those that no tile holds.
  const std::vector<Region>& regions() const { return regions_; }

  /// Takes the result of each region, in order.
  Result merge(std::span<Result> results, const Description& description) const;

 private:
  Result merge_objects(std::span<Result> results) const;

  Size picture_;
  Size tile_;
  std::vector<int> lefts_;
  std::vector<int> tops_;
  std::vector<Region> regions_;
};

}  // namespace lobula
