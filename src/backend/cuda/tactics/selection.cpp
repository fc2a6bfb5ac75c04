// Kernels in which one block ranks or searches a whole row or picture.
#include "graph/ops/selection.h"

#include <bit>
#include <climits>

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/arithmetic.h"
#include "graph/ops/detection.h"

namespace lobula::cuda {
namespace {

/// One for each item, as far as a block's registers go round.
int threads_for(std::int64_t items, const Target& target) {
  constexpr int kRegistersEach = 64;
  const int most = std::min(1024, target.registers_per_block / kRegistersEach);
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(items, 32, most)));
}

}  // namespace

Kernel nms_kernel(const Job& job) {
  const auto& nms = *job.step.op.as<ops::Nms>();
  const View& rows = job.step.inputs[0];
  const View& thresholds = job.step.inputs[1];
  const bool has_pairs = job.step.inputs.size() == 3;
  const View& scores = has_pairs ? job.step.inputs[2] : rows;
  const View& kept = job.step.outputs[0];
  View counts = job.step.outputs[1];
  counts.shape.push_back(1);
  counts.strides.push_back(0);
  const int threads = threads_for(rows.shape[1] * (has_pairs ? scores.shape[2] : 1), job.target);
  return Source()
      .constants({{"THREADS", threads},
                  {"CANDIDATES", rows.shape[1]},
                  {"FIELDS", rows.shape[2]},
                  {"CLASSES", has_pairs ? scores.shape[2] : 0},
                  {"CAPACITY", nms.capacity},
                  {"ENTRANTS", nms.entrants > 0 && nms.entrants < INT_MAX ? nms.entrants : INT_MAX},
                  {"OVERLAP", static_cast<int>(nms.overlap)},
                  {"ACROSS_CLASSES", nms.across_classes},
                  {"GREEDY", nms.greedy},
                  {"INCLUSIVE_SCORE", nms.inclusive_score},
                  {"INCLUSIVE_OVERLAP", nms.inclusive_overlap}})
      .number("beta", nms.beta)
      .number("box_margin", nms.box_margin)
      .number("intersection_margin", nms.intersection_margin)
      .alias("Candidates", row_major_type(rows))
      .alias("Thresholds", row_major_type(thresholds))
      .alias("Scores", row_major_type(scores))
      .alias("Kept", row_major_type(kept))
      .alias("Count", row_major_type(counts))
      .kernel("vision/nms", rows.shape[0] * threads, threads, {rows, thresholds, scores, kept, job.step.outputs[1]});
}

Kernel top_k_kernel(const Job& job) {
  const auto& top = *job.step.op.as<ops::TopK>();
  const View& input = job.step.inputs[0];
  const std::vector<View>& outputs = job.step.outputs;
  const int threads = threads_for(input.shape[1], job.target);
  return Source()
      .constants({{"THREADS", threads}, {"SIZE", input.shape[1]}, {"COUNT", top.count}, {"HIGHEST", top.highest}})
      .alias("Input", row_major_type(input))
      .alias("Values", row_major_type(outputs[0]))
      .alias("Positions", row_major_type(outputs[1]))
      .kernel("rows/top_k", input.shape[0] * threads, threads, {input, outputs[0], outputs[1]});
}

Kernel find_true_kernel(const Job& job) {
  const View& input = job.step.inputs[0];
  const std::vector<View>& outputs = job.step.outputs;
  const int threads = threads_for(input.shape[1], job.target);
  const std::int64_t run = std::min<std::int64_t>(ceil_div(input.shape[1], threads), 32);
  return Source()
      .constants({{"THREADS", threads}, {"SIZE", input.shape[1]}, {"RUN", run}})
      .alias("Flags", row_major_type(input))
      .alias("Positions", row_major_type(outputs[0]))
      .alias("Count", row_major_type(outputs[1]))
      .kernel("rows/find_true", input.shape[0] * threads, threads, {input, outputs[0], outputs[1]});
}

Kernel invert_indices_kernel(const Job& job) {
  constexpr int kThreads = 512;
  const View& input = job.step.inputs[0];
  const View& output = job.step.outputs[0];
  const std::int64_t segment = std::min<std::int64_t>(output.shape[1], 8192);
  return Source()
      .constants({{"THREADS", kThreads}, {"SEGMENT", segment}, {"SIZE", output.shape[1]}, {"COUNT", input.shape[1]}})
      .alias("Indices", row_major_type(input))
      .alias("Places", row_major_type(output))
      .kernel("rows/invert_indices", input.shape[0] * ceil_div(output.shape[1], segment) * kThreads, kThreads,
              {input, output});
}

}  // namespace lobula::cuda
