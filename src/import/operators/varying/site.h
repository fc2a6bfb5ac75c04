// What the rules for varying sizes share.
#pragma once

#include "import/operators/pieces.h"
#include "import/operators/table.h"
#include "import/operators/varying/expander.h"

namespace lobula::operators::varying {

using Extents = std::vector<Extent>;

inline bool is_among(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, type) != types.end();
}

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

/// Axes that the model needs to be of one size get one capacity. Returns their count, if any has one.
std::optional<Extent> match(Graph& graph, const std::vector<std::pair<Operand*, int>>& axes);

using Rule = Operands (*)(Site&);

/// Each gives the rule for an operator of its family, or null.
Rule arranging_rule(const std::string& type);
Rule selecting_rule(const std::string& type);

}  // namespace lobula::operators::varying
