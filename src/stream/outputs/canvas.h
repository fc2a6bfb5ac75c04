#pragma once

#include <vector>

#include "stream/media/converter.h"

namespace lobula::stream {

/// A picture of a fixed size, with a grid of cells into which others are scaled and padded.
class Canvas {
 public:
  /// Of `cells` cells. With 0 columns, there are about as many as there are rows.
  explicit Canvas(Size size, int cells = 1, int columns = 0);

  void place(const Picture& picture, int cell = 0);
  const Picture& picture() const { return picture_; }

 private:
  struct Cell {
    Area area;
    Size held;
    Converter scaler;
  };

  Picture picture_;
  std::vector<Cell> cells_;
};

/// By how much a picture grows to fit in the room.
double scale_to_fit(Size picture, Size room);

}  // namespace lobula::stream
