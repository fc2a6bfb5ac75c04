#pragma once

#include <algorithm>
#include <array>

#include "graph/op.h"

namespace lobula::ops {

/// From Y, U and V to red, green and blue. The factors have 20 fraction bits.
struct YuvMatrix {
  std::int32_t black = 0;  ///< Its Y.
  std::int32_t luma = 0;
  std::int32_t red_v = 0;
  std::int32_t green_u = 0;
  std::int32_t green_v = 0;
  std::int32_t blue_u = 0;

  std::array<std::uint8_t, 3> rgb(int y, int u, int v) const {
    const int grey = std::max(y - black, 0) * luma + (1 << 19);
    const auto byte = [&](int colour) { return static_cast<std::uint8_t>(std::clamp((grey + colour) >> 20, 0, 255)); };
    return {byte(red_v * (v - 128)), byte(green_u * (u - 128) + green_v * (v - 128)), byte(blue_u * (u - 128))};
  }
};

/// Where one picture is, and where it goes in the network's input. A table of these is an input of the graph, so a
/// new picture size compiles nothing. kernels/vision/letterbox.cuh has the same layout.
struct Frame {
  std::uint64_t pixels = 0;  ///< An address in the back end's memory.
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int32_t pitch = 0;        ///< Bytes from a row to the next.
  std::int32_t pixel_bytes = 3;  ///< Bytes from a pixel to the next.
  /// The byte of red, green and blue within a pixel. Grey has three zeros.
  std::array<std::int32_t, 3> channel_offsets{0, 1, 2};
  /// The rectangle that the resized picture fills. With a size of 0, the slot is all padding and no pixel is read.
  std::int32_t left = 0;
  std::int32_t top = 0;
  std::int32_t resized_width = 0;
  std::int32_t resized_height = 0;
  /// For NV12, where `pixels` has Y: 1 if the first pixel is in an odd column of its picture, plus 2 if in an odd row.
  std::int32_t phase = 0;
  std::uint64_t chroma = 0;  ///< The address of that pixel's U and V, or 0 for any other format.
  YuvMatrix matrix;

  /// Red, green and blue, for a frame in host memory.
  std::array<std::uint8_t, 3> rgb(std::int64_t x, std::int64_t y) const {
    const auto* pixel = reinterpret_cast<const std::uint8_t*>(pixels) + y * pitch + x * pixel_bytes;
    if (chroma == 0) return {pixel[channel_offsets[0]], pixel[channel_offsets[1]], pixel[channel_offsets[2]]};
    const auto* pair =
        reinterpret_cast<const std::uint8_t*>(chroma) + (y + phase / 2) / 2 * pitch + (x + phase % 2) / 2 * 2;
    return matrix.rgb(*pixel, pair[0], pair[1]);
  }
};
static_assert(sizeof(Frame) == 88);

/// The source pixels behind each column and row of a resized picture.
struct Resizing {
  /// The two source pixels on one axis that a resized pixel blends. The weights have 11 fraction bits.
  struct Taps {
    std::int64_t first = 0;
    std::int64_t second = 0;
    int first_weight = 0;
    int second_weight = 0;
  };

  std::vector<Taps> columns;
  std::vector<Taps> rows;
};

/// Resizes as OpenCV's 8-bit INTER_LINEAR does, pads, and scales to (byte - mean) * scale.
/// Input: UInt8 [n, sizeof(Frame)]. Output: [n, 3, height, width].
struct Letterbox {
  static constexpr std::string_view kName = "Letterbox";
  std::int64_t width = 0;
  std::int64_t height = 0;
  bool bgr = false;  ///< The order of the output's channels, and of mean and scale.
  std::uint8_t fill = 114;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> scale{1, 1, 1};

  /// Empty for a slot that is all padding. Throws InputError for an unsound frame.
  Resizing resizing(const Frame& frame) const;
  std::vector<ValueType> infer(Types inputs) const;
  void evaluate(Inputs inputs, Outputs outputs) const;
};

}  // namespace lobula::ops
