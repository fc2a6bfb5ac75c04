// Constants, shape arithmetic, and operators that only rearrange elements.
#include <cmath>

#include "base/limits.h"
#include "base/strides.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

Tensor constant_of(const Call& call) {
  if (call.has("value_float")) return Tensor::from<float>({}, {call.real("value_float")});
  if (call.has("value_int")) return Tensor::from<std::int64_t>({}, {call.integer("value_int")});
  const auto list = [](const auto& values) { return Tensor::from({std::ssize(values)}, values); };
  if (call.has("value_floats")) return list(call.reals("value_floats"));
  return call.has("value_ints") ? list(call.integers("value_ints")) : call.tensor("value");
}

Values constant(const Call& call) { return {call.graph.add_constant(constant_of(call))}; }

Values constant_of_shape(const Call& call) {
  Value* fill = call.has("value") ? call.graph.add_constant(call.tensor("value")) : call.number(0);
  return {expand(call.graph, reshape(call.graph, fill, {}), call.integers_input(0))};
}

Values range(const Call& call) {
  call.ignore({"stash_type"});
  const auto number = [&](std::size_t i) {
    call.integer_input(i);
    return call.constant_input(i).cast(DataType::Float64).values<double>()[0];
  };
  double steps = (number(1) - number(0)) / number(2);
  if (!(steps <= limits::kComputedConstantElements))
    fail<ModelError>("{} steps are over the limit of {}; use a smaller size", steps, limits::kComputedConstantElements);
  const Integers counts = count_up(static_cast<std::int64_t>(std::ceil(std::max(steps, 0.0))));
  Value* typed = cast(call.graph, integer_list(call.graph, counts), call.input(0)->type);
  return {call.apply(ops::Function::Add, {call.input(0), call.apply(ops::Function::Mul, {typed, call.input(2)})})};
}

Values shape_of(const Call& call) {
  const Shape& shape = call.input(0)->shape;
  const std::int64_t rank = std::ssize(shape);
  const auto place = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = place(call.integer("start", 0));
  const std::int64_t end = std::max(start, place(call.integer("end", rank)));
  return {integer_list(call.graph, {shape.begin() + start, shape.begin() + end})};
}

Values size(const Call& call) {
  return {call.graph.add_constant(Tensor::from<std::int64_t>({}, {element_count(call.input(0)->shape)}))};
}

Values reshape_to(const Call& call) {
  Value* x = call.input(0);
  Shape shape = call.integers_either("shape", 1);
  if (!call.flag("allowzero"))
    for (std::size_t axis = 0; axis < std::min(shape.size(), x->shape.size()); ++axis)
      if (shape[axis] == 0) shape[axis] = x->shape[axis];
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    *rest = element_count(x->shape) / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != element_count(x->shape))
    fail<ModelError>(
        "the shape {} cannot be reshaped to {}; use the input size that the model was exported for, or "
        "export it with dynamic axes",
        to_string(x->shape), to_string(call.integers_either("shape", 1)));
  return {reshape(call.graph, x, shape)};
}

Values flatten(const Call& call) {
  Value* x = call.input(0);
  const int axis = call.integer("axis", 1) == x->rank() ? x->rank() : call.axis(1);
  return {reshape(call.graph, x, {size_of_axes(x->shape, 0, axis), size_of_axes(x->shape, axis, x->rank())})};
}

Values squeeze(const Call& call) {
  Value* x = call.input(0);
  const std::vector<int> axes = checked_axes(call.integers_either("axes", 1, Integers{}), x->rank());
  Shape shape;
  for (int axis = 0; axis < x->rank(); ++axis)
    if (axes.empty() ? x->shape[axis] != 1 : std::ranges::count(axes, axis) == 0) shape.push_back(x->shape[axis]);
  return {reshape(call.graph, x, shape)};
}

Values unsqueeze(const Call& call) {
  Value* x = call.input(0);
  const Integers given = call.integers_either("axes", 1);
  std::vector<int> axes = checked_axes(given, x->rank() + std::ssize(given));
  std::ranges::sort(axes);
  Shape shape = x->shape;
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {reshape(call.graph, x, shape)};
}

Values permute(const Call& call) {
  Value* x = call.input(0);
  Integers reversed = count_up(x->rank());
  std::ranges::reverse(reversed);
  return {transpose(call.graph, x, checked_axes(call.integers("perm", reversed), x->rank()))};
}

Values expand_to(const Call& call) {
  return {expand(call.graph, call.input(0), broadcast(call.input(0)->shape, call.integers_input(1)))};
}

Values tile(const Call& call) {
  Value* x = call.input(0);
  const Integers repeats = call.integers_input(1);
  if (std::ssize(repeats) != x->rank())
    fail<ModelError>("{} repeats do not fit {}", repeats.size(), to_string(x->shape));
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Shape shape = x->shape;
    x = reshape(call.graph, x, with_axes(shape, axis, axis, {1}));
    x = expand(call.graph, x, with_axes(shape, axis, axis, {repeats[axis]}));
    x = reshape(call.graph, x, with_axes(shape, axis, axis + 1, {repeats[axis] * shape[axis]}));
  }
  return {x};
}

Values join(const Call& call) {
  const int axis = call.axis({});
  Values parts = call.inputs();
  std::erase_if(parts, [](const Value* part) { return element_count(part->shape) == 0; });
  return {concat(call.graph, parts.empty() ? call.inputs() : parts, axis)};
}

std::int64_t block_size(const Call& call) {
  const std::int64_t block = call.integer("blocksize");
  if (block < 1 || block > limits::kWindowPixels)
    fail<ModelError>("the block size is {}, but must be from 1 to {}", block, limits::kWindowPixels);
  return block;
}

Values depth_to_space(const Call& call) {
  Value* x = call.input_of_rank(0, 4, 4);
  const Shape& shape = x->shape;
  const std::int64_t block = block_size(call);
  const std::int64_t channels = shape[1] / (block * block);
  const bool depth_last = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape depth = depth_last ? Shape{block, block, channels} : Shape{channels, block, block};
  Value* blocks = transpose(call.graph, reshape(call.graph, x, with_axes(shape, 1, 2, depth)),
                            depth_last ? std::vector{0, 3, 4, 1, 5, 2} : std::vector{0, 1, 4, 2, 5, 3});
  return {reshape(call.graph, blocks, {shape[0], channels, shape[2] * block, shape[3] * block})};
}

Values space_to_depth(const Call& call) {
  Value* x = call.input_of_rank(0, 4, 4);
  const Shape& shape = x->shape;
  const std::int64_t block = block_size(call);
  const std::int64_t height = shape[2] / block;
  const std::int64_t width = shape[3] / block;
  const bool depth_last = call.choice("mode", {"DCR", "CRD"}) == "DCR";
  Value* blocks = transpose(call.graph, reshape(call.graph, x, {shape[0], shape[1], height, block, width, block}),
                            depth_last ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4});
  return {reshape(call.graph, blocks, {shape[0], shape[1] * block * block, height, width})};
}

}  // namespace

Table shape_operators() {
  return {{"Concat", join},
          {"Constant", constant},
          {"ConstantOfShape", constant_of_shape},
          {"DepthToSpace", depth_to_space},
          {"Expand", expand_to},
          {"Flatten", flatten},
          {"Range", range},
          {"Reshape", reshape_to},
          {"Shape", shape_of},
          {"Size", size},
          {"SpaceToDepth", space_to_depth},
          {"Squeeze", squeeze},
          {"Tile", tile},
          {"Transpose", permute},
          {"Unsqueeze", unsqueeze}};
}

}  // namespace lobula::operators
