// What the operators' shape rules and references share. Each `require` throws ModelError naming the operator.
#pragma once

#include "graph/op.h"

namespace lobula::ops {

void require_count(std::string_view op, Types inputs, std::size_t count);
void require_type(std::string_view op, const ValueType& input, DataType type);
void require_axis(std::string_view op, const ValueType& input, int axis);
/// Float32, with this many axes.
void require_real(std::string_view op, const ValueType& input, std::size_t rank);
void require_shape(std::string_view op, std::string_view role, const ValueType& input, const Shape& shape);

/// A dense array seen as [outer, size, inner] around one axis.
struct Lines {
  Lines(const Shape& shape, int axis);

  std::int64_t count() const { return outer * inner; }
  /// Where element i of a line is.
  std::int64_t at(std::int64_t line, std::int64_t i) const { return (line / inner * size + i) * inner + line % inner; }

  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;
};

/// The elements repeated to fill `shape`, or shared if they already do.
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);

/// Turns scores into probabilities.
void softmax_in_place(std::span<double> scores);

}  // namespace lobula::ops
