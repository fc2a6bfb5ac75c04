#pragma once

#include "graph/op.h"

namespace lobula::ops {

/// Where a picture lies in the network's input, and which part of its masks is wanted. A table of these is an input of
/// the graph, so a new picture size compiles nothing. kernels/vision/masks.cuh has the same layout.
struct MaskFrame {
  struct Axis {
    /// The first pixel whose centre is at or past a coordinate of the network's input, from 0 to `pixels`.
    int pixel_from(float coordinate) const;
    /// Where a pixel's centre lies among the centres of `cells` that span an input of that size, from 0 to cells - 1.
    float cell_at(int pixel, std::int64_t cells, std::int64_t input) const;

    std::int32_t pixels = 0;  ///< Of the picture. They are resized, and put at `offset`.
    std::int32_t offset = 0;
    std::int32_t resized = 0;
    float ratio = 1;  ///< By which boxes are mapped: resized / pixels, before the former was rounded.
  };

  Axis across;
  Axis down;
  std::int32_t page = 0;
};

/// The pixels of a picture whose centres are in a box.
struct MaskRectangle {
  static constexpr int kWordBits = 32;

  MaskRectangle() = default;
  MaskRectangle(const MaskFrame& frame, float x1, float y1, float x2, float y2);

  std::int64_t strips() const { return (width + kWordBits - 1) / kWordBits; }
  std::int64_t words() const { return strips() * height; }

  std::int32_t left = 0;
  std::int32_t top = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;
};

/// Each object's mask within its box, at the picture's own resolution, as one bit for each pixel. A pixel is on where
/// the object's map, sampled bilinearly at the pixel's centre, is above 0.
///
/// Inputs:
///   kept [n, objects, 7 or more], as Nms gives them;
///   Int32 [n, 9], a table of MaskFrame;
///   planes [n, planes, h, w], real or UInt8, which span the network's input;
///   optionally coefficients [n, candidates, planes]. An object's map is the sum of the planes by its candidate's
///   coefficients, or without them, its candidate's own plane less a half.
/// Output: Int32 [n, 4 * objects + capacity], with each object's MaskRectangle and then a page of words.
///
/// A rectangle is cut into upright strips of 32 columns. Each row of a strip is a word, whose lowest bit is the
/// leftmost. The words of a strip, the strips of an object, and the objects all follow each other, and then come zeros.
/// Page p has those from p * capacity, so masks of any size can be had by running again.
struct Masks {
  static constexpr std::string_view kName = "Masks";
  static constexpr std::int64_t kFrameWords = sizeof(MaskFrame) / sizeof(std::int32_t);
  static constexpr int kCandidateField = 6;  ///< Of a row of `kept`.

  std::int64_t width = 0;  ///< Of the network's input.
  std::int64_t height = 0;
  std::int64_t capacity = 1 << 19;  ///< Enough for boxes that cover a 1080p frame eight times.

  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
