// The rules of operators that keep all of their input in use: they compute on it, reshape, join, cut or pad it.
#include <limits>

#include "base/strides.h"
#include "import/operators/varying/site.h"

namespace lobula::operators::varying {
namespace {

using enum ops::Function;

Counts broadcast_together(Graph& graph, Operands& operands) {
  int rank = 0;
  for (const Operand& operand : operands) rank = std::max(rank, operand.value != nullptr ? operand.value->rank() : 0);
  Counts counts;
  for (int axis = 0; axis < rank; ++axis) {
    std::vector<std::pair<Operand*, int>> axes;
    for (Operand& operand : operands) {
      const int own = operand.value != nullptr ? axis - rank + operand.value->rank() : -1;
      if (own >= 0 && operand.value->shape[own] != 1) axes.emplace_back(&operand, own);
    }
    if (const auto count = match(graph, axes)) counts.emplace(axis, *count);
  }
  return counts;
}

Operands elementwise(Site& site) {
  if (site.call.type() == "CastLike") return site.run(site.in.at(0).counts);
  return site.run(broadcast_together(site.graph, site.in));
}

/// For operators that treat each row of the first axis apart.
Operands row_by_row(Site& site) {
  site.data_inputs(1);
  const Operand& x = site.input(0);
  Site::require(x.counts.size() == 1 && x.counts.contains(0) && x.value->rank() > 1 && !site.call.flag("transA"));
  Operands outputs = site.run(x.counts);
  Site::require(outputs[0].value->rank() <= x.value->rank() && outputs[0].value->shape[0] == x.value->shape[0]);
  return outputs;
}

Operands before_axis(Site& site) {
  site.data_inputs(1);
  const Counts& counts = site.input(0).counts;
  const bool is_early_softmax = site.call.opset < 13 && site.call.type().ends_with("oftmax");
  Site::require(counts.rbegin()->first < site.call.axis(is_early_softmax ? 1 : -1));
  return site.run(counts);
}

Operands split(Site& site) {
  site.data_inputs(1);
  Site::require(!site.input(0).counts.contains(site.call.axis(0)));
  return site.run(site.input(0).counts);
}

Operands permute(Site& site) {
  Operands outputs = site.run({});
  Integers reversed = count_up(site.input(0).value->rank());
  std::ranges::reverse(reversed);
  const std::vector<int> order = checked_axes(site.call.integers("perm", reversed), std::ssize(reversed));
  for (int axis = 0; axis < std::ssize(order); ++axis)
    if (site.in[0].counts.contains(order[axis])) outputs[0].counts.emplace(axis, site.in[0].counts.at(order[axis]));
  return outputs;
}

/// Squeeze and Unsqueeze keep the axes that are not 1 in their order.
Operands unit_axes(Site& site) {
  site.data_inputs(1);
  Operand result = site.run({})[0];
  const Operand& x = site.in[0];
  for (int from = 0, to = 0; from < x.value->rank(); ++from) {
    if (x.value->shape[from] == 1) continue;
    while (result.value->shape.at(to) == 1) ++to;
    if (x.counts.contains(from)) result.counts.emplace(to, x.counts.at(from));
    ++to;
  }
  return {result};
}

/// The used part stays in one piece as long as the axes before it hold as many elements as they did.
Operands regrouped(Site& site, int to) {
  const Operand& x = site.in[0];
  Site::require(x.counts.size() == 1);
  const auto& [from, count] = *x.counts.begin();
  Value* y = site.run()[0];
  Site::require(to < y->rank() && size_of_axes(x.value->shape, 0, from) == size_of_axes(y->shape, 0, to));
  const std::int64_t before = size_of_axes(x.value->shape, from + 1, x.value->rank());
  const std::int64_t after = size_of_axes(y->shape, to + 1, y->rank());
  return {
      {y,
       {{to, before == after ? count : site.of(Div, site.of(Mul, count, site.number(before)), site.number(after))}}}};
}

Operands flatten(Site& site) {
  const Operand& x = site.input(0);
  const int axis = site.call.integer("axis", 1) == x.value->rank() ? x.value->rank() : site.call.axis(1);
  return regrouped(site, x.counts.begin()->first < axis ? 0 : 1);
}

Operands reshape_to(Site& site) {
  site.data_inputs(1);
  const Operand& x = site.input(0);
  const Extents sizes = site.numbers(1, "shape");
  Integers shape;
  std::vector<int> varying;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    shape.push_back(sizes[axis].greatest());
    if (!sizes[axis].is_fixed() || (shape[axis] == 0 && x.counts.contains(axis))) varying.push_back(axis);
  }
  Site::require(varying.size() <= x.counts.size() && x.counts.size() <= 1);
  for (const int axis : varying) {
    const auto& [from, count] = *x.counts.begin();
    shape[axis] = shape[axis] * x.value->shape[from] / count.greatest();
  }
  site.set(1, integer_list(site.graph, shape));
  if (site.in[0].counts.empty()) return site.run({});
  return regrouped(site, varying.empty() ? static_cast<int>(std::ranges::find(shape, -1) - shape.begin()) : varying[0]);
}

Operands shape_of(Site& site) {
  const Operand& x = site.input(0);
  Extent result = x.shape(site.graph);
  if (site.call.type() == "Size") {
    for (Value*& form : result.forms)
      form = reshape(site.graph, reduce(site.graph, form, ops::Reduce::Kind::Product, {0}), {});
  } else {
    const std::int64_t count = site.run()[0]->shape[0];
    const std::int64_t start = site.call.integer("start", 0);
    const auto first = std::clamp<std::int64_t>(start < 0 ? start + x.value->rank() : start, 0, x.value->rank());
    for (Value*& form : result.forms) form = slice(site.graph, form, 0, first, count);
  }
  if (result.is_fixed()) return {{result.forms[1]}};
  return {{result.live(), {}, result}};
}

/// Puts the capacities of a shape in the place of an input, and returns its counts.
Counts at_capacity(Site& site, std::size_t index) {
  Counts counts;
  Integers capacities;
  for (const Extent& size : site.numbers(index)) {
    if (!size.is_fixed()) counts.emplace(static_cast<int>(capacities.size()), size);
    capacities.push_back(size.is_fixed() ? size.greatest() : std::max<std::int64_t>(size.greatest(), 2));
  }
  site.set(index, integer_list(site.graph, capacities));
  return counts;
}

Operands constant_of_shape(Site& site) {
  site.data_inputs(0);
  return site.run(at_capacity(site, 0));
}

Operands expand_to(Site& site) {
  site.data_inputs(1);
  const Counts counts = at_capacity(site, 1);
  const auto capacities = site.in[1].value->constant.value().values<std::int64_t>();
  Value* frame = expand(site.graph, site.call.number(0, DataType::Bool), {capacities.begin(), capacities.end()});
  Operands both{site.input(0), {frame, counts}};
  Counts joint = broadcast_together(site.graph, both);
  return {{expand(site.graph, both[0].value, broadcast(both[0].value->shape, both[1].value->shape)), joint}};
}

Operands tile(Site& site) {
  site.data_inputs(1);
  const Extents repeats = site.numbers(1);
  Counts counts = at_capacity(site, 1);
  const Operand& x = site.input(0);
  Site::require(std::ssize(repeats) == x.value->rank());
  for (auto& [axis, count] : counts) count = site.of(Mul, count, x.size(site.graph, axis));
  for (const auto& [axis, count] : x.counts)
    Site::require(repeats[axis].greatest() == 1 && counts.emplace(axis, count).second);
  return site.run(counts);
}

Operands range(Site& site) {
  site.data_inputs(0);
  const std::int64_t start = site.call.integer_input(0);
  const std::int64_t step = site.call.integer_input(2);
  const Extent limit = site.numbers(1).at(0);
  Site::require(step > 0 && site.call.input(1)->type != DataType::Float32);
  const Extent span = site.of(Add, site.of(Sub, limit, site.number(start)), site.number(step - 1));
  site.set(1, site.number(limit.greatest()).live());
  return site.run({{0, site.of(Max, site.of(Div, span, site.number(step)), site.number(0))}});
}

/// Closes the gaps that the parts' unused ends leave.
Operand closed_up(Site& site, Operand joined, int axis) {
  Value* places = integer_list(site.graph, count_up(joined.value->shape[axis]));
  Value* sources = places;
  Extent end = site.number(0);
  for (const Operand& part : site.in) {
    end = site.of(Add, end, part.size(site.graph, axis));
    if (!part.counts.contains(axis) || &part == &site.in.back()) continue;
    Value* gap = site.of(Sub, site.number(part.value->shape[axis]), part.counts.at(axis)).live();
    sources = site.call.apply(
        Where, {site.call.apply(Less, {places, end.live()}), sources, site.call.apply(Add, {sources, gap})});
  }
  if (sources != places) joined.value = gather(site.graph, joined.value, axis, sources);
  joined.counts.emplace(axis, end);
  return joined;
}

Operands join(Site& site) {
  const int along = site.call.axis({});
  const int rank = site.input(0).value->rank();
  for (std::size_t i = 0; i < site.in.size(); ++i) site.call.input_of_rank(i, rank, rank);
  std::erase_if(site.in, [&](const Operand& part) { return part.value->shape[along] == 0; });
  Site::require(!site.in.empty());
  Counts counts;
  for (int axis = 0; axis < rank; ++axis) {
    std::vector<std::pair<Operand*, int>> axes;
    for (Operand& part : site.in)
      if (axis != along) axes.emplace_back(&part, axis);
    if (const auto count = match(site.graph, axes)) counts.emplace(axis, *count);
  }
  return {closed_up(site, site.run(counts)[0], along)};
}

/// A Slice's start or end as a position from 0 to the axis' size.
Extent slice_bound(Site& site, std::size_t input, std::size_t at, const Extent& size) {
  const Extent zero = site.number(0);
  const auto placed = [&](const Extent& given) {
    const Extent wrapped = combine(site.graph, Where, {site.of(Less, given, zero), site.of(Add, given, size), given});
    return site.of(Min, site.of(Max, wrapped, zero), size);
  };
  if (site.is_known(input)) return placed(site.numbers(input, input == 1 ? "starts" : "ends").at(at));
  Extent any = site.new_count(site.element(input, at), size.greatest());
  if (input == 1) any.forms = {any.live(), zero.live(), size.forms[1], zero.live()};  // The longest slice starts at 0.
  return placed(any);
}

Operands slices(Site& site) {
  site.data_inputs(1);
  const Call& call = site.call;
  Operand x = site.input(0);
  const auto length = [&](const std::string& attribute, std::size_t input) {
    return call.has_input(input) ? element_count(call.input(input)->shape) : std::ssize(call.integers(attribute));
  };
  const std::int64_t count = length("starts", 1);
  const std::vector<int> axes = checked_axes(call.integers_either("axes", 3, count_up(count)), x.value->rank());
  const Integers steps = call.has_input(4) ? call.integers_input(4) : Integers(axes.size(), 1);
  if (length("ends", 2) != count || std::ssize(axes) != count || std::ssize(steps) != count)
    fail<ModelError>("starts, ends, axes and steps differ in length; export the model again");

  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const auto fixed = [&](std::size_t input, const std::string& attribute) -> Value* {
      if (!site.is_known(input)) return nullptr;
      const Extent bound = site.numbers(input, attribute)[i];
      return bound.is_fixed() ? bound.live() : nullptr;
    };
    Value* first = fixed(1, "starts");
    if (Value* last = fixed(2, "ends"); first != nullptr && last != nullptr && !x.counts.contains(axis)) {
      x.value = table().at("Slice")(
          call.with_inputs({x.value, first, last, site.number(axis).live(), site.number(steps[i]).live()}))[0];
      continue;
    }
    Site::require(steps[i] == 1);
    const Extent size = x.size(site.graph, axis);
    const Extent start = slice_bound(site, 1, i, size);
    const Extent taken = site.of(Max, site.of(Sub, slice_bound(site, 2, i, size), start), site.number(0));
    if (const std::int64_t skipped = first != nullptr ? Extent::of_constant(first).greatest() : -1; skipped >= 0) {
      const std::int64_t capacity = x.value->shape[axis];
      x.value = slice(site.graph, x.value, axis, std::min(skipped, capacity), capacity - std::min(skipped, capacity));
    } else {
      Value* places = integer_list(site.graph, count_up(taken.greatest()));
      x.value = gather(site.graph, x.value, axis, call.apply(Add, {places, start.live()}));
    }
    x.counts[axis] = taken;
  }
  return {{x.value, x.counts}};
}

Operands pad_axes(Site& site) {
  site.data_inputs(1);
  const Call& call = site.call;
  Operand x = site.input(0);
  const Extents pads = site.numbers(1, "pads");
  const std::vector<int> axes =
      checked_axes(call.has_input(3) ? call.integers_input(3) : count_up(x.value->rank()), x.value->rank());
  if (pads.size() != 2 * axes.size()) fail<ModelError>("{} pads do not fit {} axes", pads.size(), axes.size());
  Value* fill =
      call.has_input(2) ? reshape(site.graph, call.input(2), {}) : call.number(call.real("value", 0), x.value->type);

  Integers at_capacity;
  for (const Extent& margin : pads) at_capacity.push_back(margin.greatest());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Extent& after = pads[axes.size() + i];
    Site::require(pads[i].is_fixed());
    if (after.is_fixed() && (!x.counts.contains(axes[i]) || (at_capacity[i] == 0 && after.greatest() == 0))) continue;
    Site::require(call.choice("mode", {"constant", "reflect", "edge", "wrap"}) == "constant");
    const Extent size = site.of(Add, site.of(Add, pads[i], x.size(site.graph, axes[i])), after);
    x.value = x.filled(site.graph, axes[i], fill);
    x.counts[axes[i]] = size;
    at_capacity[axes.size() + i] = size.greatest() - at_capacity[i] - x.value->shape[axes[i]];
  }
  site.set(0, x.value);
  site.set(1, integer_list(site.graph, at_capacity));
  return site.run(x.counts);
}

}  // namespace

std::optional<Extent> match(Graph& graph, const std::vector<std::pair<Operand*, int>>& axes) {
  std::optional<Extent> count;
  std::int64_t capacity = std::numeric_limits<std::int64_t>::max();
  for (const auto& [operand, axis] : axes) {
    if (!count && operand->counts.contains(axis)) count = operand->counts.at(axis);
    capacity = std::min(capacity, operand->value->shape.at(axis));
  }
  if (!count) return count;
  for (const auto& [operand, axis] : axes) {
    // One element or none may be meant to broadcast.
    Site::require(operand->counts.contains(axis) &&
                  (operand->counts.at(axis).greatest() > 1) == (count->greatest() > 1));
    operand->value = resized(graph, operand->value, axis, capacity);
  }
  return count;
}

Rule arranging_rule(const std::string& type) {
  static const Table kElementwise = elementwise_operators();
  static const Table kWindows = window_operators();
  static const std::map<std::string_view, Rule> kRules{{"Concat", join},        {"ConstantOfShape", constant_of_shape},
                                                       {"Expand", expand_to},   {"Flatten", flatten},
                                                       {"Pad", pad_axes},       {"Range", range},
                                                       {"Reshape", reshape_to}, {"Shape", shape_of},
                                                       {"Size", shape_of},      {"Slice", slices},
                                                       {"Split", split},        {"Squeeze", unit_axes},
                                                       {"Tile", tile},          {"Transpose", permute},
                                                       {"Unsqueeze", unit_axes}};
  if (kRules.contains(type)) return kRules.at(type);
  if (kElementwise.contains(type)) return elementwise;
  if (is_among(type, {"LayerNormalization", "LogSoftmax", "Softmax"})) return before_axis;
  if (kWindows.contains(type) || type.starts_with("Global") ||
      is_among(type, {"BatchNormalization", "Gemm", "GroupNormalization", "InstanceNormalization", "MatMul", "Resize"}))
    return row_by_row;
  return nullptr;
}

}  // namespace lobula::operators::varying
