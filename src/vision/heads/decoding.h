// What the families' heads share. Values here are [n, candidates, fields] unless a comment says otherwise.
#pragma once

#include "graph/build.h"
#include "vision/heads/head.h"

namespace lobula {

constexpr float kPerByte = 1.0F / 255;
constexpr Preprocessing kYoloLetterbox{.fill = 114, .scale = {kPerByte, kPerByte, kPerByte}};
constexpr Preprocessing kUnitStretch{.resize = Preprocessing::Resize::Stretch, .scale = {kPerByte, kPerByte, kPerByte}};
constexpr Preprocessing kImageNetStretch{.resize = Preprocessing::Resize::Stretch,
                                         .mean = {255 * 0.485F, 255 * 0.456F, 255 * 0.406F},
                                         .scale = {1 / (255 * 0.229F), 1 / (255 * 0.224F), 1 / (255 * 0.225F)}};
constexpr Preprocessing kCaffeStretch{.resize = Preprocessing::Resize::Stretch, .bgr = true, .mean = {104, 117, 123}};

/// No network that picks its own boxes, or has queries, gives more rows than this. A grid of candidates does.
constexpr std::int64_t kMostQueries = 2000;

/// As Evidence::has_shape, for real numbers only.
bool has_reals(const Value* value, const Shape& shape);

/// Whether the exporter's description of the model has a word, which is given in lower case without hyphens.
bool mentions(const Evidence& evidence, std::string_view word);

/// The strides, doubling from the finest, of grids that have so many boxes at `anchors` in each cell. Empty if none do.
std::vector<int> grid_strides(std::int64_t candidates, Size size, int anchors);

/// Constants for the cells of grids that follow each other, each row by row.
struct Cells {
  Value* places = nullptr;   ///< [1, cells, 2]: the column and the row.
  Value* strides = nullptr;  ///< [1, cells, 1]
};
Cells grid_cells(Graph& graph, Size size, std::span<const int> strides);

Value* fields(Graph& graph, Value* rows, std::int64_t first, std::int64_t count);
/// All of them from `first`.
Value* fields_from(Graph& graph, Value* rows, std::int64_t first);
/// Of boxes from 0 to 1.
Value* to_pixels(const Decoding& decoding, Value* boxes);
/// Of boxes as centre and size.
Value* to_corners(Graph& graph, Value* boxes);

/// Decoded::candidates of boxes whose classes the network chose. Scores and classes may lack the last axis.
Value* with_classes(Graph& graph, Value* corners, Value* scores, Value* classes);

}  // namespace lobula
