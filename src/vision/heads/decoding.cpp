#include "vision/heads/decoding.h"

#include <cctype>

#include "base/arithmetic.h"

namespace lobula {

using ops::Function;

bool has_reals(const Value* value, const Shape& shape) {
  return Evidence::has_shape(value, shape) && value->type == DataType::Float32;
}

bool mentions(const Evidence& evidence, std::string_view word) {
  const MetadataValues& values = evidence.metadata.values;
  const auto value = [&](const char* key) { return values.contains(key) ? values.at(key) : ""; };
  // Ultralytics writes "Ultralytics NAME model trained on PATH", and the path says nothing of the model.
  const std::string description = value("description");
  std::string text;
  for (const unsigned char letter : description.substr(0, description.find(" trained on ")) + ' ' + value("head"))
    if (letter != '-') text += static_cast<char>(std::tolower(letter));
  return text.find(word) != std::string::npos;
}

std::vector<int> grid_strides(std::int64_t candidates, Size size, int anchors) {
  for (const int finest : {8, 16, 4}) {
    std::vector<int> strides;
    std::int64_t cells = 0;
    for (int stride = finest; stride <= 128; stride *= 2) {
      strides.push_back(stride);
      cells += ceil_div(size.width, stride) * ceil_div(size.height, stride);
      if (stride > finest && cells * anchors == candidates) return strides;
    }
  }
  return {};
}

Cells grid_cells(Graph& graph, Size size, std::span<const int> strides) {
  std::vector<float> places;
  std::vector<float> steps;
  for (const int stride : strides) {
    for (int row = 0; row < ceil_div(size.height, stride); ++row) {
      for (int column = 0; column < ceil_div(size.width, stride); ++column) {
        places.insert(places.end(), {static_cast<float>(column), static_cast<float>(row)});
        steps.push_back(static_cast<float>(stride));
      }
    }
  }
  return {graph.add_constant(Tensor::from<float>({1, std::ssize(steps), 2}, places)),
          graph.add_constant(Tensor::from<float>({1, std::ssize(steps), 1}, steps))};
}

Value* fields(Graph& graph, Value* rows, std::int64_t first, std::int64_t count) {
  return slice(graph, rows, rows->rank() - 1, first, count);
}

Value* fields_from(Graph& graph, Value* rows, std::int64_t first) {
  return fields(graph, rows, first, rows->shape.back() - first);
}

Value* to_pixels(const Decoding& decoding, Value* boxes) {
  const auto width = static_cast<float>(decoding.evidence.size.width);
  const auto height = static_cast<float>(decoding.evidence.size.height);
  Value* sides = decoding.graph.add_constant(Tensor::from<float>({4}, {width, height, width, height}));
  return apply(decoding.graph, Function::Mul, {boxes, sides});
}

Value* to_corners(Graph& graph, Value* boxes) {
  Value* centre = fields(graph, boxes, 0, 2);
  Value* half = apply(graph, Function::Mul, {fields(graph, boxes, 2, 2), scalar(graph, 0.5F)});
  return concat(graph, {apply(graph, Function::Sub, {centre, half}), apply(graph, Function::Add, {centre, half})}, 2);
}

Value* with_classes(Graph& graph, Value* corners, Value* scores, Value* classes) {
  const auto column = [&](Value* values) {
    return reshape(graph, cast(graph, values, DataType::Float32), {corners->shape[0], corners->shape[1], 1});
  };
  return concat(graph, {corners, column(scores), column(classes)}, 2);
}

}  // namespace lobula
