// A graph after lowering: a list of kernel launches on strided views of buffers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/strides.h"
#include "graph/op.h"

namespace lobula {

/// A value's place in a buffer. It keeps the value's own axes; offset and strides count elements.
struct View {
  int buffer = 0;
  DataType type = DataType::Float32;
  std::int64_t offset = 0;
  Shape shape;
  Strides strides;
};

struct Buffer {
  std::size_t bytes = 0;
  std::optional<Tensor> constant;  ///< If set, the buffer is this tensor and has no place in the arena.
  std::size_t arena_offset = 0;    ///< In bytes, set by plan_memory().
};

/// Never a re-indexing operator or Concat: where those need a copy, it is a Map whose only term is its input.
/// A Map's inputs are already broadcast to its output's shape, as are Normalize's scale and bias.
struct Step {
  Op op;
  std::string name;
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// If not empty, the step is a chain (see passes/chains.h) that does the work of these. It has the operator of the
  /// first, and those of their inputs and outputs that are in memory.
  std::vector<Step> links;
  bool descending = false;  ///< A hint to go through the pictures from last to first.
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;    ///< Each after those that write what it reads. None has an empty output.
  std::vector<View> inputs;   ///< Dense, in the graph's own types, each with a buffer in the arena to itself.
  std::vector<View> outputs;  ///< Likewise.
  std::size_t arena_bytes = 0;

  /// The elements of a view of a constant buffer, dense. Throws ModelError if the buffer is not constant.
  Tensor constant(const View& view) const;
};

/// One line for each step.
std::string to_string(const Program& program);

}  // namespace lobula
