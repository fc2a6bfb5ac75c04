// The rules of operators that pick among their input by its values or by indices, or reduce it.
#include <limits>

#include "import/operators/varying/site.h"

namespace lobula::operators::varying {
namespace {

using enum ops::Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The counts of the axes from `first` up to `end`, moved by `shift`.
Counts moved(const Counts& counts, int first, int end, int shift) {
  Counts result;
  for (const auto& [axis, count] : counts)
    if (axis >= first && axis < end) result.emplace(axis + shift, count);
  return result;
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

}  // namespace

Rule selecting_rule(const std::string& type) {
  static const std::map<std::string_view, Rule> kRules{
      {"Compress", compress},  {"Gather", gather_slices}, {"GatherElements", gather_elements},
      {"GatherND", gather_nd}, {"If", either_branch},     {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},   {"RoiAlign", roi_align},   {"TopK", top_k}};
  if (kRules.contains(type)) return kRules.at(type);
  if (type.starts_with("Reduce") || type.starts_with("Arg")) return reduction;
  return type.starts_with("Scatter") ? scatter : nullptr;
}

}  // namespace lobula::operators::varying
