#include "import/operators/table.h"

namespace lobula::operators {

const Table& table() {
  static const Table kAll = [] {
    Table all;
    for (const auto family : {elementwise_operators, shape_operators, indexing_operators, window_operators,
                              matrix_operators, reduction_operators, resize_operators, selection_operators,
                              sampling_operators, dynamic_quantisation_operators, plugin_operators})
      all.merge(family());
    return all;
  }();
  return kAll;
}

}  // namespace lobula::operators
