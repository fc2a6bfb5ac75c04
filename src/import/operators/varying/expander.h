// Expands nodes whose inputs or results may have sizes that depend on the data. An operator runs at capacity as it
// would on any tensor, and its rule says what becomes of the counts. One that has no rule refuses such inputs.
#pragma once

#include "import/operators/counts.h"

namespace lobula::operators {

using Operands = std::vector<Operand>;

/// For the nodes of one graph, in their order.
class Expander {
 public:
  /// `call` has the values of `inputs`.
  Operands expand(const Call& call, Operands inputs);

 private:
  std::int64_t counts_ = 0;
  /// Exporters repeat a mask's NonZero for each tensor that it selects from.
  std::map<const Value*, Operands> found_in_masks_;
};

bool any_size_may_vary(const Network& network);

}  // namespace lobula::operators
