// Reductions, softmax and normalisation.
#include "base/strides.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;
using Kind = ops::Reduce::Kind;
using Axes = std::vector<int>;

Axes axes_from(int first, const Value* x) {
  Axes axes;
  for (int axis = first; axis < x->rank(); ++axis) axes.push_back(axis);
  return axes;
}

Value* square(const Call& call, Value* x) { return call.apply(Mul, {x, x}); }

// These keep the reduced axes, with size 1.
using Reduction = Value* (*)(const Call&, Value* x, const Axes&);

template <Kind K>
Value* plain(const Call& call, Value* x, const Axes& axes) {
  return reduce(call.graph, x, K, axes);
}

Value* sum(const Call& call, Value* x, const Axes& axes) { return plain<Kind::Sum>(call, x, axes); }

Value* mean(const Call& call, Value* x, const Axes& axes) {
  if (x->type == DataType::Float32) return plain<Kind::Mean>(call, x, axes);
  double count = 1;  // Integers must be truncated only once.
  for (const int axis : axes) count *= static_cast<double>(x->shape[axis]);
  return cast(call.graph, call.apply_number(Div, sum(call, cast(call.graph, x, DataType::Int64), axes), count),
              x->type);
}

Value* sum_square(const Call& call, Value* x, const Axes& axes) { return sum(call, square(call, x), axes); }
Value* l1(const Call& call, Value* x, const Axes& axes) { return sum(call, call.apply(Abs, {x}), axes); }
Value* l2(const Call& call, Value* x, const Axes& axes) { return call.apply(Sqrt, {sum_square(call, x, axes)}); }
Value* log_sum(const Call& call, Value* x, const Axes& axes) { return call.apply(Log, {sum(call, x, axes)}); }

Value* log_sum_exp(const Call& call, Value* x, const Axes& axes) {
  Value* highest = plain<Kind::Max>(call, x, axes);
  return call.apply(Add, {highest, log_sum(call, call.apply(Exp, {call.apply(Sub, {x, highest})}), axes)});
}

Values keep_or_drop_axes(const Call& call, Value* reduced, const Axes& axes) {
  if (call.flag("keepdims", true)) return {reduced};
  Shape shape;
  for (int axis = 0; axis < reduced->rank(); ++axis)
    if (std::ranges::count(axes, axis) == 0) shape.push_back(reduced->shape[axis]);
  return {reshape(call.graph, reduced, shape)};
}

Values reduce_named_axes(const Call& call, Reduction reduction) {
  Value* x = call.input(0);
  Axes axes = checked_axes(call.integers_either("axes", 1, Integers{}), x->rank());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(0, x);
  return keep_or_drop_axes(call, reduction(call, x, axes), axes);
}

template <Reduction R>
Values reduction(const Call& call) {
  return reduce_named_axes(call, R);
}

template <Kind K>
Values global_pool(const Call& call) {
  return {plain<K>(call, call.input_of_rank(0, 3), axes_from(2, call.input(0)))};
}

template <Kind K>
Values extreme_index(const Call& call) {
  Value* x = call.input(0);
  const int axis = call.axis(0);
  if (!call.flag("select_last_index")) return keep_or_drop_axes(call, plain<K>(call, x, {axis}), {axis});
  const std::int64_t last = x->shape[axis] - 1;
  Value* from_end = plain<K>(call, slice(call.graph, x, axis, last, last + 1, -1), {axis});
  return keep_or_drop_axes(call, call.apply(Sub, {call.number(static_cast<double>(last), DataType::Int64), from_end}),
                           {axis});
}

/// Sums over spans that double in length, which is exact for integers.
Values cumulative_sum(const Call& call) {
  Graph& graph = call.graph;
  Value* x = call.input(0);
  const int axis = checked_axis(call.integer_input(1), x->rank());
  const std::int64_t size = x->shape[axis];
  const bool reverse = call.flag("reverse");
  const auto shifted = [&](std::int64_t by) {
    Value* kept = slice(graph, x, axis, reverse ? by : 0, size - by);
    return pad(graph, kept, axis, reverse ? 0 : by, reverse ? by : 0, call.number(0, x->type));
  };
  if (call.flag("exclusive") && size > 0) x = size > 1 ? shifted(1) : expand(graph, call.number(0, x->type), x->shape);
  for (std::int64_t span = 1; span < size; span *= 2) x = call.apply(Add, {x, shifted(span)});
  return {x};
}

Value* merged_from(Graph& graph, Value* x, int axis) {
  return reshape(graph, x, with_axes(x->shape, axis, x->rank(), {size_of_axes(x->shape, axis, x->rank())}));
}

Value* softmax(const Call& call, Value* x, int axis) { return call.graph.add(ops::Softmax{axis}, {x}); }

Value* log_softmax(const Call& call, Value* x, int axis) {
  Value* shifted = call.apply(Sub, {x, plain<Kind::Max>(call, x, {axis})});
  return call.apply(Sub, {shifted, log_sum(call, call.apply(Exp, {shifted}), {axis})});
}

Value* hardmax(const Call& call, Value* x, int axis) {
  Value* places = along_axis(call.graph, integer_list(call.graph, count_up(x->shape[axis])), axis, x->rank());
  return cast(call.graph, call.apply(Equal, {plain<Kind::ArgMax>(call, x, {axis}), places}), x->type);
}

/// Before opset 13, these work on all the axes from the named one.
template <Value* (*Along)(const Call&, Value*, int)>
Values softmax_like(const Call& call) {
  Value* x = call.input(0);
  if (call.opset >= 13) return {Along(call, x, call.axis(-1))};
  const int axis = call.axis(x->rank() == 1 ? 0 : 1);
  return {reshape(call.graph, Along(call, merged_from(call.graph, x, axis), axis), x->shape)};
}

float epsilon(const Call& call) {
  call.ignore({"stash_type"});
  return call.real("epsilon", 1e-5F);
}

Value* inverse_root(const Call& call, Value* variance) {
  return call.apply(Div, {call.number(1), call.apply(Sqrt, {call.apply_number(Add, variance, epsilon(call))})});
}

Value* by_channel(const Call& call, Value* list, int rank) {
  return along_axis(call.graph, reshape(call.graph, list, {call.input(0)->shape[1]}), 1, rank);
}

Value* scale_channels(const Call& call, Value* x, Value* scale, Value* bias) {
  return call.apply(Add, {call.apply(Mul, {x, by_channel(call, scale, x->rank())}), by_channel(call, bias, x->rank())});
}

Values batch_normalization(const Call& call) {
  call.ignore({"momentum", "spatial", "is_test"});
  if (call.flag("training_mode") || call.output_count() > 1)
    fail<ModelError>("training mode is not supported; export the model in evaluation mode");
  Value* scale = call.apply(Mul, {call.input(1), inverse_root(call, call.input(4))});
  Value* bias = call.apply(Sub, {call.input(2), call.apply(Mul, {call.input(3), scale})});
  return {scale_channels(call, call.input_of_rank(0, 2), scale, bias)};
}

Value* normalize(const Call& call, Value* x, Value* scale, Value* bias) {
  return call.graph.add(ops::Normalize{x->rank() - 1, epsilon(call)}, {x, scale, bias});
}

Values instance_normalization(const Call& call) {
  Value* x = call.input_of_rank(0, 3);
  Value* planes = merged_from(call.graph, x, 2);
  Value* y = normalize(call, planes, by_channel(call, call.input(1), 3), by_channel(call, call.input(2), 3));
  return {reshape(call.graph, y, x->shape)};
}

Values group_normalization(const Call& call) {
  Graph& graph = call.graph;
  Value* x = call.input_of_rank(0, 2);
  const std::int64_t groups = call.integer("num_groups");
  if (groups < 1 || x->shape[1] % groups != 0)
    fail<ModelError>("{} channels do not split into {} groups", x->shape[1], groups);
  Value* grouped = reshape(graph, x, {x->shape[0], groups, size_of_axes(x->shape, 1, x->rank()) / groups});
  if (call.input(1)->shape == Shape{groups}) {  // As before opset 21.
    Value* y = normalize(call, grouped, along_axis(graph, call.input(1), 1, 3), along_axis(graph, call.input(2), 1, 3));
    return {reshape(graph, y, x->shape)};
  }
  Value* y = reshape(graph, normalize(call, grouped, call.number(1), call.number(0)), x->shape);
  return {scale_channels(call, y, call.input(1), call.input(2))};
}

Values layer_normalization(const Call& call) {
  Graph& graph = call.graph;
  Value* x = call.input(0);
  const int axis = call.axis(-1);
  const Shape layer(x->shape.begin() + axis, x->shape.end());
  const auto operand = [&](Value* given) {
    Value* whole = expand(graph, given, broadcast(given->shape, layer));
    return merged_from(graph, whole, whole->rank() - static_cast<int>(layer.size()));
  };
  Value* bias = operand(call.has_input(2) ? call.input(2) : call.number(0));
  Value* y = reshape(graph, normalize(call, merged_from(graph, x, axis), operand(call.input(1)), bias), x->shape);
  if (call.output_count() == 1) return {y};
  const Axes axes = axes_from(axis, x);
  Value* centre = mean(call, x, axes);
  return {y, centre, inverse_root(call, mean(call, square(call, call.apply(Sub, {x, centre})), axes))};
}

Values rms_normalization(const Call& call) {
  Value* x = call.input(0);
  Value* factor = inverse_root(call, mean(call, square(call, x), axes_from(call.axis(-1), x)));
  return {call.apply(Mul, {call.apply(Mul, {x, factor}), call.input(1)})};
}

Values lp_normalization(const Call& call) {
  const std::int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) fail<ModelError>("p is {}, but must be 1 or 2", order);
  Value* x = call.input(0);
  Value* norm = (order == 1 ? l1 : l2)(call, x, {call.axis(-1)});
  return {call.apply(Where, {call.apply_number(Equal, norm, 0), call.number(0), call.apply(Div, {x, norm})})};
}

Values mean_variance_normalization(const Call& call) {
  Value* x = call.input(0);
  const Axes axes = checked_axes(call.integers("axes", Integers{0, 2, 3}), x->rank());
  Value* centred = call.apply(Sub, {x, mean(call, x, axes)});
  Value* deviation = call.apply(Sqrt, {mean(call, square(call, centred), axes)});
  return {call.apply(Div, {centred, call.apply_number(Add, deviation, 1e-9)})};
}

Values local_response_normalization(const Call& call) {
  Value* x = call.input_of_rank(0, 3);
  const std::int64_t channels = x->shape[1];
  const std::int64_t size = call.integer("size");
  if (size < 1) fail<ModelError>("the size is {}, but must be positive", size);
  const double weight = call.real("alpha", 1e-4F) / static_cast<double>(size);
  Taps taps(channels, size);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t other = channel - (size - 1) / 2; other <= channel + size / 2; ++other) {
      const bool inside = other >= 0 && other < channels;
      taps.add(inside ? other : channel, inside ? weight : 0);
    }
  }
  Value* energy = call.apply_number(Add, taps.resample(call.graph, square(call, x), 1), call.real("bias", 1));
  return {call.apply(Mul, {x, call.apply_number(Pow, energy, -call.real("beta", 0.75F))})};
}

}  // namespace

Table reduction_operators() {
  return {{"ArgMax", extreme_index<Kind::ArgMax>},
          {"ArgMin", extreme_index<Kind::ArgMin>},
          {"BatchNormalization", batch_normalization},
          {"CumSum", cumulative_sum},
          {"GlobalAveragePool", global_pool<Kind::Mean>},
          {"GlobalMaxPool", global_pool<Kind::Max>},
          {"GroupNormalization", group_normalization},
          {"Hardmax", softmax_like<hardmax>},
          {"InstanceNormalization", instance_normalization},
          {"LRN", local_response_normalization},
          {"LayerNormalization", layer_normalization},
          {"LogSoftmax", softmax_like<log_softmax>},
          {"LpNormalization", lp_normalization},
          {"MeanVarianceNormalization", mean_variance_normalization},
          {"RMSNormalization", rms_normalization},
          {"ReduceL1", reduction<l1>},
          {"ReduceL2", reduction<l2>},
          {"ReduceLogSum", reduction<log_sum>},
          {"ReduceLogSumExp", reduction<log_sum_exp>},
          {"ReduceMax", reduction<plain<Kind::Max>>},
          {"ReduceMean", reduction<mean>},
          {"ReduceMin", reduction<plain<Kind::Min>>},
          {"ReduceProd", reduction<plain<Kind::Product>>},
          {"ReduceSum", reduction<sum>},
          {"ReduceSumSquare", reduction<sum_square>},
          {"Softmax", softmax_like<softmax>}};
}

}  // namespace lobula::operators
