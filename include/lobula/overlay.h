// Drawing for video: in place, with the caller's own captions, colours and lines.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lobula/picture.h"
#include "lobula/results.h"

namespace lobula {

/// Red, green and blue.
using Colour = std::array<std::uint8_t, 3>;

struct Overlay {
  struct Look {
    std::string caption;           ///< By default the name and the score.
    std::optional<Colour> colour;  ///< By default the class's.
  };

  /// Three points or more are a closed polygon.
  struct Path {
    std::vector<std::array<float, 2>> points;
    Colour colour{};
    std::string caption;
  };

  std::vector<Look> looks;  ///< Of the result's detections, in order. There may be fewer.
  std::vector<Path> paths;
  std::string footer;  ///< In the bottom left corner.
  bool boxes = true;
  bool captions = true;
  int thickness = 0;  ///< In pixels, as is the next. 0 to suit the picture's size.
  int text_height = 0;
};

/// Paints what draw() does, onto an Rgb picture. Throws InputError for another format.
void paint(Picture& canvas, const Result& result, const Overlay& overlay = {});

}  // namespace lobula
