// Convolution and pooling. A signal of one dimension is a picture of one row.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "graph/ops/conv.h"
#include "graph/ops/pool.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using ops::Window;
using Pair = Window::Pair;

Value* as_pictures(const Call& call, std::size_t index) {
  Value* x = call.input_of_rank(index, 3);
  if (x->rank() > 4)
    fail<ModelError>("windows of {} dimensions are not supported; use a model for pictures or signals", x->rank() - 2);
  return x->rank() == 4 ? x : reshape(call.graph, x, with_axes(x->shape, 2, 2, {1}));
}

Value* as_given(const Call& call, Value* pictures) {
  return call.input(0)->rank() == 4 ? pictures : reshape(call.graph, pictures, with_axes(pictures->shape, 2, 3, {}));
}

/// An attribute that has `count` runs of one number for each dimension. `neutral` is also the default.
std::vector<Pair> pairs(const Call& call, const std::string& attribute, std::int64_t neutral, std::size_t count = 1) {
  const std::size_t dimensions = call.input(0)->rank() - 2;
  const Integers values = call.integers(attribute, Integers(count * dimensions, neutral));
  if (values.size() != count * dimensions)
    fail<ModelError>("'{}' has {} numbers, not {}; export the model again", attribute, values.size(),
                     count * dimensions);
  for (const std::int64_t value : values)
    if (value < neutral || value > limits::kWindowPixels)
      fail<ModelError>("'{}' holds {}, but must be from {} to {}", attribute, value, neutral, limits::kWindowPixels);
  std::vector<Pair> result;
  for (std::size_t i = 0; i < values.size(); i += dimensions)
    result.push_back({dimensions == 2 ? values[i] : neutral, values[i + dimensions - 1]});
  return result;
}

std::int64_t extent(const Window& window, int axis) {
  return (window.size.at(axis) - 1) * window.dilation.at(axis) + 1;
}

std::string_view auto_pad(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Window stated_window(const Call& call, Pair size) {
  const std::vector<Pair> pads = pairs(call, "pads", 0, 2);
  return {size, pairs(call, "strides", 1)[0], pairs(call, "dilations", 1)[0], pads[0], pads[1]};
}

/// The odd pixel goes after with SAME_UPPER, and otherwise before.
void share_padding(const Call& call, Window& window, int axis, std::int64_t total) {
  window.pad_before.at(axis) = (std::max<std::int64_t>(total, 0) + (auto_pad(call) == "SAME_UPPER" ? 0 : 1)) / 2;
  window.pad_after.at(axis) = total - window.pad_before.at(axis);
}

Window sliding_window(const Call& call, const Value* pictures, Pair size) {
  Window window = stated_window(call, size);
  if (!auto_pad(call).starts_with("SAME")) return window;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t input = pictures->shape[2 + axis];
    const std::int64_t last_start = round_up(input, window.stride.at(axis)) - window.stride.at(axis);
    share_padding(call, window, axis, std::max<std::int64_t>(last_start + extent(window, axis) - input, 0));
  }
  return window;
}

Value* weights_of(const Call& call) {
  call.ignore({"kernel_shape"});
  call.constant_input(1);
  call.input_of_rank(1, call.input(0)->rank(), call.input(0)->rank());
  return as_pictures(call, 1);
}

Value* bias_of(const Call& call, std::int64_t filters) {
  return call.graph.add_constant(call.has_input(2) ? call.constant_input(2) : Tensor(DataType::Float32, {filters}));
}

Values conv(const Call& call) {
  Value* x = as_pictures(call, 0);
  Value* weights = weights_of(call);
  const ops::Conv op{sliding_window(call, x, {weights->shape[2], weights->shape[3]}), call.integer("group", 1)};
  return {as_given(call, call.graph.add(op, {x, weights, bias_of(call, weights->shape[0])}))};
}

/// Where stamps of the filter do not overlap, a 1x1 convolution makes all the pixels of one stamp as its channels.
Value* stamp_blocks(Graph& graph, Value* x, Value* weights, Value* bias) {
  const std::int64_t filters = weights->shape[1];
  const std::int64_t height = weights->shape[2];
  const std::int64_t width = weights->shape[3];
  const std::int64_t stamp = height * width * filters;
  Value* rows = reshape(graph, transpose(graph, weights, {2, 3, 1, 0}), {stamp, weights->shape[0], 1, 1});
  Value* biases = reshape(graph, expand(graph, bias, {height * width, filters}), {stamp});
  Value* stamps = graph.add(ops::Conv{}, {x, rows, biases});
  stamps = reshape(graph, stamps, with_axes(x->shape, 1, 2, {height, width, filters}));
  return reshape(graph, transpose(graph, stamps, {0, 3, 4, 1, 5, 2}),
                 {x->shape[0], filters, x->shape[2] * height, x->shape[3] * width});
}

Value* insert_zeros(Graph& graph, Value* x, int axis, std::int64_t stride) {
  if (stride == 1) return x;
  Taps taps((x->shape[axis] - 1) * stride + 1, 1);
  for (std::int64_t i = 0; i < taps.shape[0]; ++i) taps.add(i / stride, i % stride == 0 ? 1 : 0);
  return taps.resample(graph, x, axis);
}

/// The definition: a convolution, by flipped filters, of the pixels set a stride apart. `crop` has the transposed
/// convolution's own padding, which takes pixels off the result.
Value* convolve_spread(Graph& graph, Value* x, Value* weights, Value* bias, std::int64_t groups, const Window& crop) {
  const Shape given = weights->shape;
  weights =
      transpose(graph, reshape(graph, weights, with_axes(given, 0, 1, {groups, given[0] / groups})), {0, 2, 1, 3, 4});
  weights = reshape(graph, weights, with_axes(given, 0, 2, {groups * given[1], given[0] / groups}));
  Window window{.size = crop.size, .dilation = crop.dilation};
  Pair before{};
  Pair after{};
  for (int axis = 0; axis < 2; ++axis) {
    weights = slice(graph, weights, 2 + axis, given[2 + axis] - 1, given[2 + axis], -1);
    x = insert_zeros(graph, x, 2 + axis, crop.stride.at(axis));
    before.at(axis) = extent(crop, axis) - 1 - crop.pad_before.at(axis);
    after.at(axis) = extent(crop, axis) - 1 - crop.pad_after.at(axis);
    window.pad_before.at(axis) = std::max<std::int64_t>(before.at(axis), 0);
    window.pad_after.at(axis) = std::max<std::int64_t>(after.at(axis), 0);
  }
  Value* y = graph.add(ops::Conv{window, groups}, {x, weights, bias});
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t start = window.pad_before.at(axis) - before.at(axis);
    y = slice(graph, y, 2 + axis, start, y->shape[2 + axis] - start - (window.pad_after.at(axis) - after.at(axis)));
  }
  return y;
}

Values conv_transpose(const Call& call) {
  Value* x = as_pictures(call, 0);
  Value* weights = weights_of(call);
  const std::int64_t groups = call.integer("group", 1);
  if (groups < 1 || groups > x->shape[1] || x->shape[1] % groups != 0)
    fail<ModelError>("{} channels do not split into {} groups", x->shape[1], groups);
  Value* bias = bias_of(call, groups * weights->shape[1]);

  Window window = stated_window(call, {weights->shape[2], weights->shape[3]});
  const Pair added = pairs(call, "output_padding", 0)[0];
  const Pair stated = pairs(call, "output_shape", 1)[0];
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t spread = x->shape[2 + axis] * window.stride.at(axis);
    const std::int64_t whole = spread - window.stride.at(axis) + extent(window, axis) + added.at(axis);
    if (auto_pad(call).starts_with("SAME") || call.has("output_shape"))
      share_padding(call, window, axis, whole - (call.has("output_shape") ? stated.at(axis) : spread));
    window.pad_after.at(axis) -= added.at(axis);
  }
  const bool blocks = groups == 1 && window == Window{.size = window.size, .stride = window.size};
  return {as_given(call, blocks ? stamp_blocks(call.graph, x, weights, bias)
                                : convolve_spread(call.graph, x, weights, bias, groups, window))};
}

Values pool(const Call& call, ops::Pool::Kind kind) {
  Value* x = as_pictures(call, 0);
  call.integers("kernel_shape");  // It has no default.
  const ops::Pool op{kind, sliding_window(call, x, pairs(call, "kernel_shape", 1)[0]), call.flag("ceil_mode")};
  return {as_given(call, cast(call.graph, call.graph.add(op, {cast(call.graph, x, DataType::Float32)}), x->type))};
}

Values max_pool(const Call& call) {
  call.ignore({"storage_order"});  // Of the indices, which are refused.
  return pool(call, ops::Pool::Kind::Max);
}

Values average_pool(const Call& call) {
  return pool(call, call.flag("count_include_pad") ? ops::Pool::Kind::PaddedAverage : ops::Pool::Kind::Average);
}

}  // namespace

Table window_operators() {
  return {{"AveragePool", average_pool}, {"Conv", conv}, {"ConvTranspose", conv_transpose}, {"MaxPool", max_pool}};
}

}  // namespace lobula::operators
