#include "import/operators/varying.h"

#include <limits>

#include "base/strides.h"
#include "import/operators/pieces.h"
#include "import/operators/table.h"

namespace lobula::operators {
namespace {

using enum ops::Function;
using Extents = std::vector<Extent>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_among(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, type) != types.end();
}

bool counts_what_it_finds(std::string_view type) {
  return is_among(type, {"Compress", "NonMaxSuppression", "NonZero"});
}

/// The inputs whose values decide the size of the result, for operators with a rule for that.
std::vector<std::size_t> sizing_inputs(std::string_view type) {
  if (type == "ConstantOfShape") return {0};
  if (type == "Slice") return {1, 2};
  if (is_among(type, {"Expand", "Pad", "Range", "Reshape", "Tile", "TopK"})) return {1};
  return {};
}

/// The result of these is no larger than their first input, so any number may size it.
bool only_takes_a_part(std::string_view type) { return is_among(type, {"Slice", "TopK"}); }

/// One node. A rule changes the inputs to what the operator needs at capacity, and then calls run().
struct Site {
  const Call& call;
  Graph& graph;
  Operands in;
  std::int64_t& serial;

  [[noreturn]] static void refuse() {
    fail<ModelError>(
        "a size here depends on the data, in a way that is not supported; export the model without its "
        "post-processing, or name earlier tensors with --outputs");
  }
  static void require(bool supported) {
    if (!supported) refuse();
  }

  Operand& input(std::size_t index) {
    call.input(index);
    return in[index];
  }
  /// Only the first `count` inputs may have counts.
  void data_inputs(std::size_t count) const {
    for (std::size_t i = count; i < in.size(); ++i) require(in[i].counts.empty());
  }
  void set(std::size_t index, Value* value) {
    in.resize(std::max(in.size(), index + 1));
    in[index] = {value};
  }

  Values run() const {
    Values values;
    for (const Operand& operand : in) values.push_back(operand.value);
    return table().at(call.type())(call.with_inputs(values));
  }
  Operands run(const Counts& counts) const {
    Operands outputs;
    for (Value* value : run()) outputs.push_back({value, counts});
    return outputs;
  }

  Extent number(std::int64_t value) const { return Extent::of_number(graph, value); }
  Extent of(ops::Function function, const Extent& a, const Extent& b) const { return combine(graph, function, {a, b}); }
  Extent new_count(Value* count, std::int64_t capacity) const {
    return Extent::of_count(graph, count, capacity, serial++);
  }

  bool is_known(std::size_t index) const {
    return !call.has_input(index) || in[index].extent || in[index].value->constant;
  }
  /// Of an input that is a constant or computed from counts, or of the attribute that it was in early opsets.
  Extents numbers(std::size_t index, const std::string& attribute = "") const {
    if (index < in.size())
      if (const std::optional<Extent>& extent = in[index].extent) return extent->elements(graph);
    const Integers given = attribute.empty() ? call.integers_input(index) : call.integers_either(attribute, index);
    return Extent::of_constant(integer_list(graph, given)).elements(graph);
  }
  Value* element(std::size_t index, std::size_t at) const {
    Value* list = reshape(graph, call.input(index), {element_count(call.input(index)->shape)});
    return cast(graph, reshape(graph, slice(graph, list, 0, static_cast<std::int64_t>(at), 1), {}), DataType::Int64);
  }
};

/// The counts of the axes from `first` up to `end`, moved by `shift`.
Counts moved(const Counts& counts, int first, int end, int shift) {
  Counts result;
  for (const auto& [axis, count] : counts)
    if (axis >= first && axis < end) result.emplace(axis + shift, count);
  return result;
}

/// Axes that the model needs to be of one size get one capacity. Returns their count, if any has one.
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

/// Makes the negative indices of input 1 count from the end of what is in use, on `axes` axes of input 0 from `first`.
void count_from_used_end(Site& site, int first, std::int64_t axes) {
  Value*& indices = site.input(1).value;
  indices = cast(site.graph, indices, DataType::Int64);
  if (indices->constant &&
      std::ranges::none_of(indices->constant->values<std::int64_t>(), [](auto i) { return i < 0; }))
    return;
  Value* sizes = slice(site.graph, site.input(0).shape(site.graph).live(), 0, first, axes);
  if (axes == 1) sizes = reshape(site.graph, site.in[0].size(site.graph, first).live(), {});
  indices = site.call.apply(
      Where, {site.call.apply_number(Less, indices, 0), site.call.apply(Add, {indices, sizes}), indices});
}

Operands gather_slices(Site& site) {
  const int axis = site.call.axis(0);
  const Operand& x = site.input(0);
  const int rank = site.input(1).value->rank();
  if (x.counts.contains(axis)) count_from_used_end(site, axis, 1);
  Counts counts = moved(x.counts, 0, axis, 0);
  counts.merge(moved(site.in[1].counts, 0, rank, axis));
  counts.merge(moved(x.counts, axis + 1, x.value->rank(), rank - 1));
  return site.run(counts);
}

Operands gather_elements(Site& site) {
  const int axis = site.call.axis(0);
  Operand& x = site.input(0);
  const Shape& shape = site.call.input_of_rank(1, x.value->rank(), x.value->rank())->shape;
  if (x.counts.contains(axis)) count_from_used_end(site, axis, 1);
  for (const auto& [other, count] : site.in[1].counts)
    if (other != axis) x.value = resized(site.graph, x.value, other, shape[other]);
  return site.run(site.in[1].counts);
}

/// How many axes of input 0 each tuple of input 1 names.
int tuple_size(Site& site) {
  const Value* tuples = site.call.input_of_rank(1, 1);
  Site::require(!site.in[1].counts.contains(tuples->rank() - 1) && tuples->shape.back() <= site.input(0).value->rank());
  return static_cast<int>(tuples->shape.back());
}

Operands gather_nd(Site& site) {
  const int named = tuple_size(site);
  const Operand& x = site.input(0);
  Site::require(site.call.integer("batch_dims", 0) == 0);
  if (!moved(x.counts, 0, named, 0).empty()) count_from_used_end(site, 0, named);
  Counts counts = site.in[1].counts;
  counts.merge(moved(x.counts, named, x.value->rank(), site.in[1].value->rank() - 1 - named));
  return site.run(counts);
}

/// The updates past the count all go to one spare place.
Operands scatter(Site& site) {
  const bool by_tuples = site.call.type() == "ScatterND";
  const int axis = by_tuples ? 0 : site.call.axis(0);
  const int named = by_tuples ? tuple_size(site) : 1;
  Operand& x = site.input(0);
  Operand& indices = site.input(1);
  Operand& updates = site.input(2);
  Site::require(named > 0 && updates.counts.size() == indices.counts.size());
  count_from_used_end(site, axis, named);
  const std::int64_t size = x.value->shape[axis];
  for (const auto& [counted, count] : indices.counts) {
    match(site.graph, {{&indices, counted}, {&updates, counted}});
    indices.value = indices.filled(site.graph, counted, site.number(size).live());
  }
  x.value = resized(site.graph, x.value, axis, size + 1);
  return {{resized(site.graph, site.run()[0], axis, size), x.counts}};
}

Value* extreme(const Site& site, bool lowest) {
  const DataType type = site.call.input(0)->type;
  if (type == DataType::Bool) return site.call.number(lowest ? 0 : 1, type);
  return site.call.number(lowest ? -kInfinity : kInfinity, type);
}

/// What a reduction passes over.
Value* neutral_element(const Site& site) {
  const std::string& type = site.call.type();
  if (type.ends_with("Max") || type.ends_with("Min")) return extreme(site, type.ends_with("Max"));
  Site::require(is_among(type, {"ReduceL1", "ReduceL2", "ReduceProd", "ReduceSum", "ReduceSumSquare"}));
  return site.call.number(type == "ReduceProd" ? 1 : 0, site.call.input(0)->type);
}

Operands reduction(Site& site) {
  site.data_inputs(1);
  const Call& call = site.call;
  Operand& x = site.input(0);
  Integers named =
      call.type().starts_with("Arg") ? Integers{call.axis(0)} : call.integers_either("axes", 1, Integers{});
  if (named.empty() && !call.flag("noop_with_empty_axes")) named = count_up(x.value->rank());
  const std::vector<int> axes = checked_axes(named, x.value->rank());
  Counts counts;
  for (const auto& [axis, count] : x.counts) {
    const auto dropped =
        call.flag("keepdims", true) ? 0 : std::ranges::count_if(axes, [own = axis](int i) { return i < own; });
    if (std::ranges::count(axes, axis) > 0) {
      x.value = x.filled(site.graph, axis, neutral_element(site));
    } else {
      counts.emplace(axis - static_cast<int>(dropped), count);
    }
  }
  return site.run(counts);
}

Operands top_k(Site& site) {
  site.data_inputs(1);
  const int axis = site.call.axis(-1);
  Operand x = site.input(0);
  const std::int64_t capacity = x.value->shape[axis];
  if (site.call.has_input(1) && element_count(site.call.input(1)->shape) != 1) site.call.integer_input(1);
  Extent k = site.number(site.call.integer("k", 0));
  if (site.call.has_input(1)) k = site.is_known(1) ? site.numbers(1)[0] : site.new_count(site.element(1, 0), capacity);
  if (!k.is_fixed()) k = site.of(Max, site.of(Min, k, site.number(capacity)), site.number(0));
  site.set(0, x.filled(site.graph, axis, extreme(site, site.call.flag("largest", true))));
  site.set(1, site.number(k.greatest()).live());
  x.counts[axis] = k;
  return site.run(x.counts);
}

Operands found_along(Site& site, int axis, Counts others) {
  const Values outputs = site.run();
  others[axis] = site.new_count(outputs[1], outputs[0]->shape[axis]);
  return {{outputs[0], others}};
}

Operands non_zero(Site& site) {
  site.set(0, site.input(0).zero_filled(site.graph));
  return found_along(site, 1, {});
}

Operands compress(Site& site) {
  const Operand& x = site.input(0);
  Site::require(site.call.has("axis") || x.counts.empty() || x.value->rank() == 1);
  site.set(1, site.input(1).zero_filled(site.graph));
  return found_along(site, site.call.has("axis") ? site.call.axis({}) : 0, x.counts);
}

Operands non_max_suppression(Site& site) {
  site.data_inputs(2);
  for (const std::size_t input : {0, 1}) site.call.input_of_rank(input, 3, 3);
  Operand& boxes = site.in[0];
  Operand& scores = site.in[1];
  const std::size_t counted = match(site.graph, {{&boxes, 1}, {&scores, 2}}) ? 1 : 0;
  Site::require(boxes.counts.size() == counted && scores.counts.size() == counted);
  scores.value = scores.filled(site.graph, 2, site.call.number(-kInfinity));
  return found_along(site, 0, {});
}

Operands roi_align(Site& site) {
  Site::require(site.input(0).counts.empty() && site.call.input_of_rank(2, 1, 1) != nullptr);
  site.call.input_of_rank(1, 2, 2);
  const std::optional<Extent> count = match(site.graph, {{&site.in[1], 0}, {&site.in[2], 0}});
  if (!count || site.in[1].counts.size() != 1) Site::refuse();
  return site.run({{0, *count}});
}

/// The branches' results get one capacity, and the condition chooses between their sizes too.
Operands either_branch(Site& site) {
  Graph& graph = site.graph;
  Extent condition = site.input(0).extent ? site.numbers(0).at(0) : site.new_count(site.element(0, 0), 1);
  for (Value*& form : condition.forms) form = cast(graph, form, DataType::Bool);
  condition.forms[0] = reshape(graph, site.call.input(0), {});
  std::vector<Counts> counts(site.call.output_count());
  for (std::size_t i = 0; i < counts.size(); ++i) {
    Operand& first = site.input(1 + i);
    Operand& second = site.input(1 + i + counts.size());
    Site::require(first.value->rank() == second.value->rank());
    for (int axis = 0; axis < first.value->rank(); ++axis) {
      counts[i][axis] = combine(graph, Where, {condition, first.size(graph, axis), second.size(graph, axis)});
      const std::int64_t capacity = std::max(first.value->shape[axis], second.value->shape[axis]);
      // The trials may all miss the branch that has the greater size.
      Site::require(counts[i][axis].greatest() >=
                    std::max(first.size(graph, axis).greatest(), second.size(graph, axis).greatest()));
      Site::require(!counts[i][axis].is_fixed() || first.value->shape[axis] == second.value->shape[axis]);
      for (Operand* branch : {&first, &second}) branch->value = resized(graph, branch->value, axis, capacity);
    }
  }
  Operands outputs = site.run({});
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].counts = counts[i];
  return outputs;
}

using Rule = Operands (*)(Site&);

Rule rule_for(const std::string& type) {
  static const Table kElementwise = elementwise_operators();
  static const Table kWindows = window_operators();
  static const std::map<std::string_view, Rule> kRules{{"Compress", compress},
                                                       {"Concat", join},
                                                       {"ConstantOfShape", constant_of_shape},
                                                       {"Expand", expand_to},
                                                       {"Flatten", flatten},
                                                       {"Gather", gather_slices},
                                                       {"GatherElements", gather_elements},
                                                       {"GatherND", gather_nd},
                                                       {"If", either_branch},
                                                       {"NonMaxSuppression", non_max_suppression},
                                                       {"NonZero", non_zero},
                                                       {"Pad", pad_axes},
                                                       {"Range", range},
                                                       {"Reshape", reshape_to},
                                                       {"RoiAlign", roi_align},
                                                       {"Slice", slices},
                                                       {"Split", split},
                                                       {"Tile", tile},
                                                       {"TopK", top_k},
                                                       {"Transpose", permute}};
  if (kRules.contains(type)) return kRules.at(type);
  if (kElementwise.contains(type)) return elementwise;
  if (type.starts_with("Reduce") || type.starts_with("Arg")) return reduction;
  if (type.starts_with("Scatter")) return scatter;
  if (is_among(type, {"Shape", "Size"})) return shape_of;
  if (is_among(type, {"Squeeze", "Unsqueeze"})) return unit_axes;
  if (is_among(type, {"LayerNormalization", "LogSoftmax", "Softmax"})) return before_axis;
  Site::require(kWindows.contains(type) || type.starts_with("Global") ||
                is_among(type, {"BatchNormalization", "Gemm", "GroupNormalization", "InstanceNormalization", "MatMul",
                                "Resize"}));
  return row_by_row;
}

bool needs_rule(const Site& site) {
  const std::string& type = site.call.type();
  const auto sizes_by_data = [&](std::size_t i) {
    return site.call.has_input(i) && (site.in[i].extent || (only_takes_a_part(type) && !site.is_known(i)));
  };
  return counts_what_it_finds(type) || type == "If" || std::ranges::any_of(sizing_inputs(type), sizes_by_data) ||
         std::ranges::any_of(site.in, [](const Operand& input) { return !input.counts.empty(); });
}

/// A node on counts and constants alone is computed for each trial too.
Operands with_trials(const Site& site) {
  Operands outputs = site.run({});
  const auto is_extent = [](const Operand& input) { return input.extent.has_value(); };
  const auto is_known = [&](const Operand& input) {
    return is_extent(input) || input.value == nullptr || input.value->constant;
  };
  if (std::ranges::none_of(site.in, is_extent) || !std::ranges::all_of(site.in, is_known)) return outputs;

  Extents extents(outputs.size());
  for (std::size_t form = 1; form < Extent::kForms; ++form) {
    Site trial = site;
    for (Operand& input : trial.in)
      if (input.extent) input.value = input.extent->forms.at(form);
    const Values results = trial.run();
    for (std::size_t i = 0; i < outputs.size(); ++i) extents[i].forms.at(form) = results[i];
  }
  // Three trials cannot show that the result of a comparison never changes, but they can for a part of a shape.
  const bool picks = is_among(site.call.type(), {"Gather", "Slice", "Split"});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    extents[i].forms[0] = outputs[i].value;
    if (picks && extents[i].is_fixed()) outputs[i].value = extents[i].forms[1];
    if (!outputs[i].value->constant) outputs[i].extent = extents[i];
  }
  return outputs;
}

}  // namespace

Operands Expander::expand(const Call& call, Operands inputs) {
  Site site{call, call.graph, std::move(inputs), counts_};
  if (!needs_rule(site)) return with_trials(site);
  const Value* mask = call.type() == "NonZero" && site.input(0).counts.empty() ? call.input(0) : nullptr;
  if (found_in_masks_.contains(mask)) return found_in_masks_.at(mask);
  Operands outputs = rule_for(call.type())(site);
  for (Operand& output : outputs) output = settled(call.graph, output);
  if (mask != nullptr) found_in_masks_[mask] = outputs;
  return outputs;
}

bool any_size_may_vary(const Network& network) {
  std::set<std::string_view> from_data;
  for (const NetworkPort& input : network.inputs) from_data.insert(input.name);
  for (const NetworkNode& node : network.nodes) {
    const auto is_from_data = [&](std::size_t i) {
      return i < node.inputs.size() && from_data.contains(node.inputs[i]);
    };
    if (is_among(node.type, {"Shape", "Size"}) || std::ranges::none_of(count_up(std::ssize(node.inputs)), is_from_data))
      continue;
    if (counts_what_it_finds(node.type) || (node.type == "If" && is_from_data(0)) ||
        (only_takes_a_part(node.type) && std::ranges::any_of(sizing_inputs(node.type), is_from_data)))
      return true;
    from_data.insert(node.outputs.begin(), node.outputs.end());
  }
  return false;
}

}  // namespace lobula::operators
