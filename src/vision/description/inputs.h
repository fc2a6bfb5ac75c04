// What a head puts into each input of a network.
#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "graph/network.h"
#include "lobula/options.h"

namespace lobula {

/// The input that takes pictures: Nx3xHxW or NxHxWx3, or the same with one channel.
struct PictureInput {
  std::size_t index = 0;
  bool channels_last = false;

  int channel_axis() const { return channels_last ? 3 : 1; }
  int height_axis() const { return channels_last ? 1 : 2; }
  int width_axis() const { return height_axis() + 1; }
};

/// The first input of such a shape, where -1 is an open size.
std::optional<PictureInput> find_picture_input(const std::vector<Shape>& shapes);
std::optional<PictureInput> find_picture_input(const Network& network);
std::optional<PictureInput> find_picture_input(const Graph& graph);

/// The inputs' shapes for pictures of a size, at batch 1 where the batch is open. They may still have open sizes.
std::vector<Shape> input_shapes_at(const Network& network, std::optional<Size> size);

/// The constant for an input that tells a network of its picture, such as scale_factor. It makes the network give its
/// boxes in pixels of its own input. Nothing for an input of another name or shape.
std::optional<Tensor> companion_input(std::string_view name, const ValueType& type, Size size);

}  // namespace lobula
