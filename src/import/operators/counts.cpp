#include "import/operators/counts.h"

#include "import/operators/pieces.h"

namespace lobula::operators {
namespace {

const Tensor& trial(const Extent& extent, std::size_t number) { return extent.forms.at(number)->constant.value(); }

Value* whole_number(Graph& graph, std::int64_t number) {
  return graph.add_constant(Tensor::from<std::int64_t>({}, {number}));
}

Value* zero_like(Graph& graph, const Value* x) { return graph.add_constant(Tensor(x->type, {})); }

}  // namespace

Extent Extent::of_constant(Value* constant) { return {{constant, constant, constant, constant}}; }
Extent Extent::of_number(Graph& graph, std::int64_t number) { return of_constant(whole_number(graph, number)); }

Extent Extent::of_count(Graph& graph, Value* count, std::int64_t capacity, std::int64_t serial) {
  if (count->constant) return of_constant(count);
  return {{count, whole_number(graph, capacity), whole_number(graph, 0),
           whole_number(graph, std::min(2 + serial, capacity))}};
}

bool Extent::is_fixed() const {
  const auto as_first = [&](std::size_t i) {
    return std::ranges::equal(trial(*this, i).bytes(), trial(*this, 1).bytes());
  };
  return as_first(2) && as_first(3);
}

std::int64_t Extent::greatest() const {
  const auto number = [&](std::size_t i) { return trial(*this, i).values<std::int64_t>()[0]; };
  const std::int64_t most = std::max(number(1), number(2));
  if (number(3) > most || number(3) < std::min(number(1), number(2)))
    fail<ModelError>(
        "a size here depends on the data, and has no bound that is known at loading; export the model without its "
        "post-processing, or name earlier tensors with --outputs");
  return most;
}

std::vector<Extent> Extent::elements(Graph& graph) const {
  const std::int64_t count = element_count(live()->shape);
  require_rank(count / 2);  // Pads are the longest such list.
  std::vector<Extent> all(count);
  for (std::size_t form = 0; form < kForms; ++form) {
    Value* list = reshape(graph, cast(graph, forms.at(form), DataType::Int64), {count});
    for (std::int64_t i = 0; i < count; ++i) all[i].forms.at(form) = reshape(graph, slice(graph, list, 0, i, 1), {});
  }
  for (Extent& element : all)
    if (element.is_fixed()) element = of_constant(element.forms[1]);
  return all;
}

Extent combine(Graph& graph, ops::Function function, const std::vector<Extent>& operands) {
  Extent result;
  for (std::size_t form = 0; form < Extent::kForms; ++form) {
    Values values;
    for (const Extent& operand : operands) values.push_back(operand.forms.at(form));
    result.forms.at(form) = apply(graph, function, values);
  }
  return result;
}

Extent Operand::size(Graph& graph, int axis) const {
  return counts.contains(axis) ? counts.at(axis) : Extent::of_number(graph, value->shape.at(axis));
}

Extent Operand::shape(Graph& graph) const {
  if (counts.empty()) return Extent::of_constant(integer_list(graph, value->shape));
  Extent list;
  for (std::size_t form = 0; form < Extent::kForms; ++form) {
    Values sizes;
    for (int axis = 0; axis < value->rank(); ++axis)
      sizes.push_back(reshape(graph, size(graph, axis).forms.at(form), {1}));
    list.forms.at(form) = concat(graph, sizes, 0);
  }
  return list;
}

Value* Operand::filled(Graph& graph, int axis, Value* fill) const {
  if (!counts.contains(axis) || element_count(value->shape) == 0) return value;
  Value* places = along_axis(graph, integer_list(graph, count_up(value->shape[axis])), axis, value->rank());
  return apply(graph, ops::Function::Where,
               {apply(graph, ops::Function::Less, {places, counts.at(axis).live()}), value, fill});
}

Value* Operand::zero_filled(Graph& graph) const {
  Operand result = *this;
  for (const auto& [axis, count] : counts) result.value = result.filled(graph, axis, zero_like(graph, value));
  return result.value;
}

Value* resized(Graph& graph, Value* x, int axis, std::int64_t size) {
  if (size <= x->shape.at(axis)) return slice(graph, x, axis, 0, size);
  return pad(graph, x, axis, 0, size - x->shape[axis], zero_like(graph, x));
}

Operand settled(Graph& graph, Operand operand) {
  for (const auto& [axis, count] : operand.counts) {
    const std::int64_t most = count.greatest();
    const std::int64_t room = std::max<std::int64_t>(std::min(most, operand.value->shape.at(axis)), 2);
    operand.value = resized(graph, operand.value, axis, count.is_fixed() ? most : room);
  }
  std::erase_if(operand.counts, [](const auto& entry) { return entry.second.is_fixed(); });
  return operand;
}

}  // namespace lobula::operators
