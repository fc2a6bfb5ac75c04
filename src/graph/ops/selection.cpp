#include "graph/ops/selection.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

const Shape& only_matrix(std::string_view op, Types inputs, DataType type) {
  require_count(op, inputs, 1);
  require_type(op, inputs[0], type);
  if (inputs[0].shape.size() != 2)
    fail<ModelError>("{} needs 2 axes, but the shape is {}", op, to_string(inputs[0].shape));
  return inputs[0].shape;
}

template <class T, class AnyTensor>
auto row_of(AnyTensor& matrix, std::int64_t row) {
  return matrix.template values<T>().subspan(row * matrix.shape()[1], matrix.shape()[1]);
}

bool is_higher(float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

}  // namespace

std::vector<ValueType> TopK::infer(Types inputs) const {
  const Shape& shape = only_matrix(kName, inputs, DataType::Float32);
  if (count < 0 || count > shape[1])
    fail<ModelError>("it asks for the top {} of {}; use the input size that the model was exported for", count,
                     shape[1]);
  return {{DataType::Float32, {shape[0], count}}, {DataType::Int64, {shape[0], count}}};
}

void TopK::evaluate(Inputs inputs, Outputs outputs) const {
  std::vector<std::int64_t> order(inputs[0].shape()[1]);
  for (std::int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
    const auto x = row_of<float>(inputs[0], row);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](std::int64_t a, std::int64_t b) {
      if (is_higher(x[b], x[a])) return !highest;
      return is_higher(x[a], x[b]) ? highest : a < b;
    });
    const auto best = std::span(order).first(count);
    std::ranges::transform(best, row_of<float>(outputs[0], row).begin(), [&](std::int64_t at) { return x[at]; });
    std::ranges::copy(best, row_of<std::int64_t>(outputs[1], row).begin());
  }
}

std::vector<ValueType> FindTrue::infer(Types inputs) const {
  const Shape& shape = only_matrix(kName, inputs, DataType::Bool);
  return {{DataType::Int64, shape}, {DataType::Int64, {shape[0], 1}}};
}

void FindTrue::evaluate(Inputs inputs, Outputs outputs) const {
  for (std::int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
    const auto flags = row_of<bool>(inputs[0], row);
    const auto positions = row_of<std::int64_t>(outputs[0], row);
    std::int64_t& count = outputs[1].values<std::int64_t>()[row];
    for (std::int64_t i = 0; i < std::ssize(flags); ++i)
      if (flags[i]) positions[count++] = i;
  }
}

std::vector<ValueType> InvertIndices::infer(Types inputs) const {
  return {{DataType::Int64, {only_matrix(kName, inputs, DataType::Int64)[0], size}}};
}

void InvertIndices::evaluate(Inputs inputs, Outputs outputs) const {
  for (std::int64_t row = 0; row < inputs[0].shape()[0]; ++row) {
    const auto indices = row_of<std::int64_t>(inputs[0], row);
    const auto places = row_of<std::int64_t>(outputs[0], row);
    std::ranges::fill(places, -1);
    for (std::int64_t i = 0; i < std::ssize(indices); ++i)
      if (indices[i] >= -size && indices[i] < size) places[indices[i] < 0 ? indices[i] + size : indices[i]] = i;
  }
}

}  // namespace lobula::ops
