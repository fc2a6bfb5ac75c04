#include <cmath>

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/arithmetic.h"
#include "graph/ops/matmul.h"

namespace lobula::cuda {
namespace {

constexpr std::int64_t kStaticSharedBytes = 48 << 10;

Source attention_source(const Step& step) {
  const Shape& queries = step.inputs[0].shape;
  return Source()
      .constants({{"HEADS", queries[1]}, {"ROWS", queries[2]}, {"COLUMNS", step.inputs[1].shape[2]}})
      .constants({{"DEPTH", queries[3]}, {"WIDTH", step.inputs[2].shape[3]}})
      .number("scale", step.op.as<ops::Attention>()->scale)
      .alias("Queries", pixels_type(step.inputs[0], 3))
      .alias("Keys", pixels_type(step.inputs[1], 3))
      .alias("Values", pixels_type(step.inputs[2], 3))
      .alias("Output", pixels_type(step.outputs[0], 3));
}

std::vector<Argument> attention_arguments(const Step& step) {
  return {step.inputs[0], step.inputs[1], step.inputs[2], step.outputs[0]};
}

void add_mma_attention(const Job& job, std::vector<Tactic>& tactics) {
  const Shape& queries = job.step.inputs[0].shape;
  const std::int64_t width = job.step.inputs[2].shape[3];
  const std::int64_t chunks = ceil_div(job.step.inputs[1].shape[2], 32);
  for (const int split : {1, 2, 4, 7, 13}) {
    if (split > chunks || split * (width * 64 + 512) > kStaticSharedBytes) continue;
    const SumOrder order{.split = split};
    if (!job.allows(order)) continue;
    const int warps = split == 1 ? 4 : split;
    const std::int64_t blocks = queries[0] * queries[1] * ceil_div(ceil_div(queries[2], 16), warps / split);
    // About twelve warps on a multiprocessor hide each other's latency; merging costs as much as a chunk.
    const std::int64_t waves = ceil_div(blocks * warps, std::int64_t{12} * job.target.multiprocessors);
    const double cost = 0.4 * static_cast<double>(waves * (ceil_div(chunks, split) + (split > 1 ? 1 : 0)));
    tactics.push_back({fmt::format("mma split{}", split), cost,
                       [=] {
                         return attention_source(job.step)
                             .constants({{"WARPS", warps}, {"SPLIT", split}})
                             .kernel("matrix/attention", blocks * warps * 32, warps * 32,
                                     attention_arguments(job.step));
                       },
                       order});
  }
}

void add_simt_attention(const Job& job, std::vector<Tactic>& tactics) {
  constexpr int kThreads = 128;
  const Shape& queries = job.step.inputs[0].shape;
  const std::int64_t depth = queries[3];
  const std::int64_t width = job.step.inputs[2].shape[3];
  for (const std::int64_t tm : {1, 2, 4}) {
    if (4 * (16 * tm * (depth + 40) + 32 * (depth + width + 8)) > kStaticSharedBytes) continue;
    const std::int64_t blocks = queries[0] * queries[1] * ceil_div(queries[2], 16 * tm);
    // Reading a chunk's keys and values costs as much as two queries' products.
    const std::int64_t cycles = ceil_div(job.step.inputs[1].shape[2], 32) * (tm + 2) * (depth + width) * 4;
    const double cost = static_cast<double>(ceil_div(blocks, job.target.multiprocessors) * cycles) / 1750;
    tactics.push_back({fmt::format("simt {}x32", 16 * tm), cost, [=] {
                         return attention_source(job.step)
                             .constants({{"TM", tm}})
                             .alias("T", type_name(job.step.outputs[0].type))
                             .kernel("matrix/attention_simt", blocks * kThreads, kThreads,
                                     attention_arguments(job.step));
                       }});
  }
}

}  // namespace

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
  if (!job.step.op.is<ops::Attention>()) return;
  const bool has_mma = job.target.tensor_cores && job.target.architecture >= 75;
  (has_mma && job.step.outputs[0].type == DataType::Float16 ? add_mma_attention : add_simt_attention)(job, tactics);
}

}  // namespace lobula::cuda
