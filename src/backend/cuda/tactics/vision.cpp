#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/fail.h"
#include "graph/ops/detection.h"
#include "graph/ops/letterbox.h"

namespace lobula::cuda {
namespace {

/// The Row type along a view's last axis, numbered in row-major order whatever the layout.
std::string row_major_type(const View& view) {
  View order = view;
  order.strides = dense_strides(view.shape);
  return Rows({order, view}, static_cast<int>(view.shape.size()) - 1).type(1);
}

}  // namespace

Kernel letterbox_kernel(const Job& job) {
  const auto& box = *job.step.op.as<ops::Letterbox>();
  const View& output = job.step.outputs[0];
  Source source;
  source
      .constants({{"N", output.shape[0]},
                  {"HEIGHT", box.height},
                  {"WIDTH", box.width},
                  {"BGR", box.bgr},
                  {"FILL", box.fill},
                  {"CHANNEL_STRIDE", output.strides[1]}})
      .alias("Out", type_name(output.type))
      .alias("Output", pixels_type(output))
      .line("INLINE float scaled(int channel, float byte) { return");
  for (int c = 0; c < 3; ++c)
    source.line(
        fmt::format("channel == {} ? (byte - {}) * {} :", c, literal(box.mean.at(c)), literal(box.scale.at(c))));
  return source.line("0; }").kernel("vision/letterbox", element_count(output.shape) / 3, 256,
                                    {job.step.inputs[0], output});
}

Kernel nms_kernel(const Job& job) {
  constexpr int kThreads = 1024;
  constexpr std::int64_t kBoxBytes = 20;
  constexpr std::int64_t kOtherSharedBytes = 21 << 10;
  const std::int64_t capacity = job.step.op.as<ops::Nms>()->capacity;
  const std::int64_t most = (job.target.shared_bytes_per_block - kOtherSharedBytes) / kBoxBytes - 1;
  if (capacity > most)
    fail<ModelError>("this GPU keeps at most {} boxes of a picture, not {}; ask for fewer", most, capacity);
  const std::vector<View>& inputs = job.step.inputs;
  const std::vector<View>& outputs = job.step.outputs;
  View counts = outputs[1];
  counts.shape.push_back(1);
  counts.strides.push_back(0);
  Kernel kernel =
      Source()
          .constants({{"CANDIDATES", inputs[0].shape[1]}, {"CAPACITY", capacity}})
          .alias("Candidates", row_major_type(inputs[0]))
          .alias("Thresholds", row_major_type(inputs[1]))
          .alias("Kept", row_major_type(outputs[0]))
          .alias("Count", row_major_type(counts))
          .kernel("vision/nms", counts.shape[0] * kThreads, kThreads, {inputs[0], inputs[1], outputs[0], outputs[1]});
  kernel.shared_bytes = (capacity + 1) * kBoxBytes;
  return kernel;
}

}  // namespace lobula::cuda
