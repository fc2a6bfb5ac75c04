#include <cmath>

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/arithmetic.h"
#include "graph/ops/matmul.h"

namespace lobula::cuda {

Kernel matmul_kernel(const Job& job) {
  constexpr int kTile = 64;
  constexpr int kThreads = 256;
  const View& a = job.step.inputs[0];
  const View& b = job.step.inputs[1];
  const View& c = job.step.outputs[0];
  const int row_axis = static_cast<int>(c.shape.size()) - 2;
  std::vector<View> first_rows{c, a, b};
  for (View& view : first_rows) {
    for (int axis = 0; axis < row_axis; ++axis) view.strides[axis] *= view.shape[axis] > 1 ? 1 : 0;
    view.shape[row_axis] = 1;
  }
  const Rows matrices(first_rows, row_axis + 1);
  const std::int64_t tiles = ceil_div(c.shape[row_axis], kTile) * ceil_div(c.shape.back(), kTile);
  return Source()
      .constants({{"M", c.shape[row_axis]}, {"K", a.shape.back()}, {"N", c.shape.back()}})
      .constants({{"A_ROW", a.strides[row_axis]}, {"B_ROW", b.strides[row_axis]}, {"C_ROW", c.strides[row_axis]}})
      .alias("C", matrices.type(0))
      .alias("A", matrices.type(1))
      .alias("B", matrices.type(2))
      .kernel("matrix/matmul", matrices.count() * tiles * kThreads, kThreads, {a, b, c});
}

bool attention_fits(std::int64_t depth, std::int64_t width) {
  return depth > 0 && depth % 32 == 0 && width % 32 == 0 && depth <= 128 && width <= 128;
}

void add_attention_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const auto* attention = job.step.op.as<ops::Attention>();
  if (attention == nullptr) return;
  const std::vector<View>& inputs = job.step.inputs;
  const Shape& queries = inputs[0].shape;
  const std::int64_t columns = inputs[1].shape[2];
  const std::int64_t width = inputs[2].shape[3];
  const std::int64_t chunks = ceil_div(columns, 32);
  for (const int split : {1, 2, 4, 7, 13}) {
    constexpr std::int64_t kStaticSharedBytes = 48 << 10;
    if (split > chunks || split * (width * 64 + 512) > kStaticSharedBytes) continue;
    const int warps = split == 1 ? 4 : split;
    const std::int64_t blocks = queries[0] * queries[1] * ceil_div(ceil_div(queries[2], 16), warps / split);
    // About twelve warps on a multiprocessor hide each other's latency; merging costs as much as a chunk.
    const std::int64_t waves = ceil_div(blocks * warps, std::int64_t{12} * job.target.multiprocessors);
    const double cost = 0.4 * static_cast<double>(waves * (ceil_div(chunks, split) + (split > 1 ? 1 : 0)));
    tactics.push_back({fmt::format("mma split{}", split), cost, [=, &inputs, &queries] {
                         return Source()
                             .constants({{"HEADS", queries[1]},
                                         {"ROWS", queries[2]},
                                         {"COLUMNS", columns},
                                         {"DEPTH", queries[3]},
                                         {"WIDTH", width},
                                         {"WARPS", warps},
                                         {"SPLIT", split}})
                             .number("scale", attention->scale)
                             .alias("Queries", pixels_type(inputs[0], 3))
                             .alias("Keys", pixels_type(inputs[1], 3))
                             .alias("Values", pixels_type(inputs[2], 3))
                             .alias("Output", pixels_type(job.step.outputs[0], 3))
                             .kernel("matrix/attention", blocks * warps * 32, warps * 32,
                                     {inputs[0], inputs[1], inputs[2], job.step.outputs[0]});
                       }});
  }
}

}  // namespace lobula::cuda
