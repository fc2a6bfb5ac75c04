#include "graph/ops/views.h"

#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "base/strides.h"
#include "graph/ops/rules.h"

namespace lobula::ops {
namespace {

void copy_view(const Tensor& input, std::int64_t offset, const Strides& strides, Tensor& output) {
  if (output.size() == 0) return;
  const std::size_t bytes = size_of(input.type());
  copy_strided(output.shape(), bytes, &input.bytes()[offset * bytes], strides, output.bytes().data(),
               dense_strides(output.shape()));
}

std::vector<std::int64_t> permuted(const std::vector<std::int64_t>& values, const std::vector<int>& order) {
  std::vector<std::int64_t> result(order.size());
  std::ranges::transform(order, result.begin(), [&](int axis) { return values[axis]; });
  return result;
}

}  // namespace

std::vector<ValueType> Reshape::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  if (element_count(shape) != element_count(inputs[0].shape))
    fail<ModelError>("the shape {} cannot be reshaped to {}", to_string(inputs[0].shape), to_string(shape));
  return {{inputs[0].type, shape}};
}

void Reshape::evaluate(Inputs inputs, Outputs outputs) const {
  copy_view(inputs[0], 0, dense_strides(shape), outputs[0]);
}

std::vector<ValueType> Transpose::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  std::vector<int> axes(inputs[0].shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes))
    fail<ModelError>("Transpose must name each axis of {} once", to_string(inputs[0].shape));
  return {{inputs[0].type, permuted(inputs[0].shape, order)}};
}

void Transpose::evaluate(Inputs inputs, Outputs outputs) const {
  copy_view(inputs[0], 0, permuted(dense_strides(inputs[0].shape()), order), outputs[0]);
}

std::vector<ValueType> Slice::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  require_axis(kName, inputs[0], axis);
  ValueType result = inputs[0];
  const std::int64_t size = result.shape[axis];
  const auto inside = [&](std::int64_t index) { return index >= 0 && index < size; };
  const bool sound =
      count >= 0 && count <= size && step != 0 && step >= -limits::kTensorElements && step <= limits::kTensorElements;
  if (!sound || (count > 0 && !(inside(start) && inside(start + (count - 1) * step))))
    fail<ModelError>("{} elements from {} in steps of {} do not lie within axis {} of {}", count, start, step, axis,
                     to_string(result.shape));
  result.shape[axis] = count;
  return {result};
}

void Slice::evaluate(Inputs inputs, Outputs outputs) const {
  if (count == 0) return;
  Strides strides = dense_strides(inputs[0].shape());
  const std::int64_t offset = start * strides[axis];
  strides[axis] *= step;
  copy_view(inputs[0], offset, strides, outputs[0]);
}

std::vector<ValueType> Expand::infer(Types inputs) const {
  require_count(kName, inputs, 1);
  if (broadcast(inputs[0].shape, shape) != shape)
    fail<ModelError>("the shape {} does not expand to {}", to_string(inputs[0].shape), to_string(shape));
  return {{inputs[0].type, shape}};
}

void Expand::evaluate(Inputs inputs, Outputs outputs) const {
  const Shape& given = inputs[0].shape();
  copy_view(inputs[0], 0, broadcast_strides(given, dense_strides(given), shape), outputs[0]);
}

std::vector<ValueType> Concat::infer(Types inputs) const {
  if (inputs.empty()) fail<ModelError>("Concat needs at least one input");
  ValueType result = inputs[0];
  for (const ValueType& input : inputs) require_axis(kName, input, axis);
  std::int64_t total = 0;
  for (const ValueType& input : inputs) {
    require_type(kName, input, result.type);
    result.shape[axis] = input.shape[axis];
    if (input.shape != result.shape)
      fail<ModelError>("the shapes {} and {} cannot be joined along axis {}", to_string(inputs[0].shape),
                       to_string(input.shape), axis);
    total += input.shape[axis];
  }
  result.shape[axis] = total;
  return {result};
}

void Concat::evaluate(Inputs inputs, Outputs outputs) const {
  const Strides strides = dense_strides(outputs[0].shape());
  const std::size_t bytes = size_of(outputs[0].type());
  std::byte* to = outputs[0].bytes().data();
  for (const Tensor& input : inputs) {
    if (input.size() == 0) continue;
    copy_strided(input.shape(), bytes, input.bytes().data(), dense_strides(input.shape()), to, strides);
    to += input.shape()[axis] * strides[axis] * bytes;
  }
}

}  // namespace lobula::ops
