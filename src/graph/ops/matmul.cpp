#include "graph/ops/matmul.h"

#include "base/fail.h"
#include "base/strides.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

Shape leading_axes(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

/// Which of an operand's matrices goes into matrix `index` of the result.
std::int64_t matrix_for(std::int64_t index, const Shape& result, const Shape& operand) {
  std::int64_t matrix = 0;
  std::int64_t stride = 1;
  for (std::int64_t axis = std::ssize(result) - 3; axis >= 0; --axis) {
    matrix += index % result[axis] % operand[axis] * stride;
    stride *= operand[axis];
    index /= result[axis];
  }
  return matrix;
}

/// Writes a row times a row-major matrix.
void multiply_row(std::span<const double> row, const float* matrix, std::span<float> result) {
  std::vector<double> sums(result.size());
  for (std::size_t k = 0; k < row.size(); ++k)
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += row[k] * matrix[k * sums.size() + j];
  std::ranges::copy(sums, result.begin());
}

}  // namespace

std::vector<ValueType> MatMul::infer(Types inputs) const {
  require_count(kName, inputs, 2);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  const std::size_t rank = std::max<std::size_t>(a.size(), 2);
  for (const ValueType& input : inputs) require_real(kName, input, rank);
  if (a.back() != b[rank - 2]) fail<ModelError>("the matrices {} and {} do not multiply", to_string(a), to_string(b));
  Shape shape = broadcast(leading_axes(a), leading_axes(b));
  shape.push_back(a[rank - 2]);
  shape.push_back(b.back());
  return {{DataType::Float32, shape}};
}

void MatMul::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& shape = outputs[0].shape();
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t columns = shape.back();
  const std::int64_t depth = inputs[0].shape().back();
  const std::int64_t matrices = element_count(leading_axes(shape));
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    const float* a = inputs[0].values<float>().data() + matrix_for(matrix, shape, inputs[0].shape()) * rows * depth;
    const float* b = inputs[1].values<float>().data() + matrix_for(matrix, shape, inputs[1].shape()) * depth * columns;
    for (std::int64_t i = 0; i < rows; ++i)
      multiply_row(std::vector<double>(a + i * depth, a + (i + 1) * depth), b,
                   outputs[0].values<float>().subspan((matrix * rows + i) * columns, columns));
  }
}

std::vector<ValueType> Attention::infer(Types inputs) const {
  require_count(kName, inputs, 3);
  for (const ValueType& input : inputs) require_real(kName, input, 4);
  const Shape& queries = inputs[0].shape;
  const std::int64_t columns = inputs[1].shape[2];
  const std::int64_t width = inputs[2].shape[3];
  if (columns == 0) fail<ModelError>("Attention needs at least one key");
  require_shape(kName, "keys", inputs[1], {queries[0], queries[1], columns, queries[3]});
  require_shape(kName, "values", inputs[2], {queries[0], queries[1], columns, width});
  return {{DataType::Float32, {queries[0], queries[1], queries[2], width}}};
}

void Attention::evaluate(Inputs inputs, Outputs outputs) const {
  const auto queries = inputs[0].values<float>();
  const auto keys = inputs[1].values<float>();
  const Shape& shape = inputs[0].shape();
  const std::int64_t depth = shape[3];
  const std::int64_t columns = inputs[2].shape()[2];
  const std::int64_t width = inputs[2].shape()[3];
  std::vector<double> scores(columns);
  for (std::int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const std::int64_t first_key = row / shape[2] * columns;
    for (std::int64_t j = 0; j < columns; ++j) {
      double sum = 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += double{queries[row * depth + k]} * keys[(first_key + j) * depth + k];
      scores[j] = scale * sum;
    }
    softmax_in_place(scores);
    multiply_row(scores, inputs[2].values<float>().data() + first_key * width,
                 outputs[0].values<float>().subspan(row * width, width));
  }
}

}  // namespace lobula::ops
