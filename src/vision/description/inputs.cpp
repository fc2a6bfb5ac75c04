#include "vision/description/inputs.h"

#include <algorithm>

namespace lobula {
namespace {

bool is_channels(std::int64_t size) { return size == 1 || size == 3; }

/// What fills an input of the shape N x 2.
std::optional<std::pair<int, int>> pair_for(std::string_view name, Size size) {
  if (name == "scale_factor") return std::pair(1, 1);
  if (name == "im_shape") return std::pair(size.height, size.width);
  if (name == "orig_target_sizes") return std::pair(size.width, size.height);
  return std::nullopt;
}

}  // namespace

std::optional<PictureInput> find_picture_input(const std::vector<Shape>& shapes) {
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Shape& shape = shapes[i];
    if (shape.size() != 4) continue;
    if (is_channels(shape[1]) || (shape[1] < 0 && shape[3] < 0)) return PictureInput{i, false};
    if (is_channels(shape[3])) return PictureInput{i, true};
  }
  return std::nullopt;
}

std::optional<PictureInput> find_picture_input(const Network& network) {
  std::vector<Shape> shapes;
  for (const NetworkPort& input : network.inputs) shapes.push_back(input.shape);
  return find_picture_input(shapes);
}

std::optional<PictureInput> find_picture_input(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const Port& input : graph.inputs()) shapes.push_back(input.value->shape);
  return find_picture_input(shapes);
}

std::vector<Shape> input_shapes_at(const Network& network, std::optional<Size> size) {
  const std::optional<PictureInput> picture = find_picture_input(network);
  std::vector<Shape> shapes;
  for (const NetworkPort& input : network.inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    if (!shape.empty() && shape[0] < 0) shape[0] = 1;
    if (!picture || !size) continue;
    const auto close = [&](int axis, std::int64_t value) { shape[axis] = shape[axis] < 0 ? value : shape[axis]; };
    if (shapes.size() == picture->index + 1) {
      close(picture->channel_axis(), 3);
      close(picture->height_axis(), size->height);
      close(picture->width_axis(), size->width);
    } else if (input.name == "pixel_mask" && shape.size() == 3) {
      close(1, size->height);
      close(2, size->width);
    } else if (pair_for(input.name, *size) && shape.size() == 2) {
      close(1, 2);
    }
  }
  return shapes;
}

std::optional<Tensor> companion_input(std::string_view name, const ValueType& type, Size size) {
  const auto pair = name == "pixel_mask" ? std::pair(1, 1) : pair_for(name, size);
  if (!pair || (name != "pixel_mask" && (type.shape.empty() || type.shape.back() != 2))) return std::nullopt;
  Tensor tensor(DataType::Int32, type.shape);
  for (std::size_t i = 0; i < tensor.size(); ++i)
    tensor.values<std::int32_t>()[i] = i % 2 == 0 ? pair->first : pair->second;
  return tensor.cast(type.type);
}

}  // namespace lobula
