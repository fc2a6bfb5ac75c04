// The bare network on tensors that the caller holds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/memory.h"
#include "lobula/tensor.h"

namespace lobula {

using NamedTensors = std::map<std::string, Tensor>;
using NamedShapes = std::map<std::string, Shape>;
using NamedViews = std::map<std::string, TensorView>;

/// One request to the network. A real tensor may be float16, float32 or float64; any other has its declared type.
struct Bindings {
  NamedViews inputs;
  /// Where to write outputs. Only the number of a view's elements counts, and it may be more than are written.
  NamedViews outputs;
  /// The outputs to return as new tensors in host memory. By default, all that have no view.
  std::optional<std::vector<std::string>> fetch;
};

/// The answer to one Bindings.
struct NetworkResult {
  NamedShapes shapes;    ///< Of the outputs that were written to views.
  NamedTensors tensors;  ///< Those that were fetched, in their declared types.
};

struct NetworkOptions {
  /// Where the model leaves the first axis of every input open: the rows along it are independent samples. Requests of
  /// different batches then share plans and runs. A fixed first axis is always taken so.
  bool open_axis_is_batch = false;
  /// If false, and every tensor is on a GPU, the call returns once its work is queued, and each view's stream waits
  /// for that work.
  bool wait = true;
};

}  // namespace lobula
