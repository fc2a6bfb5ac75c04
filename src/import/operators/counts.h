// Sizes that depend on the data. Such an axis has a fixed capacity, and a count on the device says how much of it is in
// use. What lies past the count is anything at all.
#pragma once

#include <array>
#include <map>

#include "import/operators/call.h"

namespace lobula::operators {

/// A count, or a tensor computed from counts and constants. Beside its value at run time it has the constants that it
/// comes to in three trials: with every count at its capacity, at zero, and at a small number of its own. They tell
/// the capacity of an axis that it sizes, and whether it varies at all.
struct Extent {
  static constexpr std::size_t kForms = 4;

  static Extent of_constant(Value* constant);
  static Extent of_number(Graph& graph, std::int64_t number);
  /// Of an Int64 scalar from 0 to `capacity`. Each count of a model has another `serial`.
  static Extent of_count(Graph& graph, Value* count, std::int64_t capacity, std::int64_t serial);

  Value* live() const { return forms[0]; }
  bool is_fixed() const;
  /// Of a scalar. Throws ModelError if the trials show that it neither grows nor falls with the counts.
  std::int64_t greatest() const;
  /// Each as an Int64 scalar.
  std::vector<Extent> elements(Graph& graph) const;

  std::array<Value*, kForms> forms{};
};

Extent combine(Graph& graph, ops::Function function, const std::vector<Extent>& operands);

using Counts = std::map<int, Extent>;  ///< By axis.

/// What a name in a network stands for.
struct Operand {
  Value* value = nullptr;  ///< Null for an input that is left out.
  Counts counts;
  std::optional<Extent> extent;  ///< If the value is itself computed from counts.

  Extent size(Graph& graph, int axis) const;
  /// The Int64 list of those sizes.
  Extent shape(Graph& graph) const;
  /// The value with `fill` past the count of an axis, if it has one, or of every axis.
  Value* filled(Graph& graph, int axis, Value* fill) const;
  Value* zero_filled(Graph& graph) const;
};

/// Cuts an axis to `size`, or pads it with zeros.
Value* resized(Graph& graph, Value* x, int axis, std::int64_t size);

/// Drops the counts that are fixed, and cuts capacities to what counts can reach. None is left under 2, so that a
/// counted axis never broadcasts or is squeezed.
Operand settled(Graph& graph, Operand operand);

}  // namespace lobula::operators
