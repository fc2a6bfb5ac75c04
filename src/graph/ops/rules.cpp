#include "graph/ops/rules.h"

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "graph/ops/views.h"

namespace lobula::ops {

void require_count(std::string_view op, Types inputs, std::size_t count) {
  if (inputs.size() != count) fail<ModelError>("{} takes {} inputs, not {}", op, count, inputs.size());
}

void require_type(std::string_view op, const ValueType& input, DataType type) {
  if (input.type != type) fail<ModelError>("{} needs {}, not {}", op, to_string(type), to_string(input.type));
}

void require_axis(std::string_view op, const ValueType& input, int axis) {
  if (axis < 0 || axis >= std::ssize(input.shape))
    fail<ModelError>("{} works on axis {}, which the shape {} lacks", op, axis, to_string(input.shape));
}

void require_real(std::string_view op, const ValueType& input, std::size_t rank) {
  require_type(op, input, DataType::Float32);
  if (input.shape.size() != rank)
    fail<ModelError>("{} needs {} axes, but the shape is {}", op, rank, to_string(input.shape));
}

void require_shape(std::string_view op, std::string_view role, const ValueType& input, const Shape& shape) {
  if (input.shape != shape)
    fail<ModelError>("{} needs {} of shape {}, not {}", op, role, to_string(shape), to_string(input.shape));
}

Lines::Lines(const Shape& shape, int axis)
    : outer(element_count({shape.begin(), shape.begin() + axis})),
      size(shape[axis]),
      inner(element_count({shape.begin() + axis + 1, shape.end()})) {}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  return tensor.shape() == shape ? tensor : Op(Expand{shape}).evaluate({&tensor, 1})[0];
}

void softmax_in_place(std::span<double> scores) {
  double highest = -std::numeric_limits<double>::infinity();
  for (const double score : scores) highest = std::max(highest, score);
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - highest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
}

}  // namespace lobula::ops
