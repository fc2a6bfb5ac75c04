#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/fail.h"
#include "graph/ops/detection.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/masks.h"

namespace lobula::cuda {
namespace {

/// The Row type along a view's last axis, numbered in row-major order whatever the layout.
std::string row_major_type(const View& view) {
  View order = view;
  order.strides = dense_strides(view.shape);
  return Rows({order, view}, static_cast<int>(view.shape.size()) - 1).type(1);
}

}  // namespace

Kernel masks_kernel(const Job& job) {
  constexpr int kThreads = 256;
  const auto& masks = *job.step.op.as<ops::Masks>();
  const std::vector<View>& inputs = job.step.inputs;
  const View& kept = inputs[0];
  const View& planes = inputs[2];
  const View& output = job.step.outputs[0];
  const bool has_coefficients = inputs.size() == 4;
  const View& coefficients = has_coefficients ? inputs[3] : kept;  // A stand-in is never read.

  const auto vector = static_cast<std::int64_t>(16 / size_of(planes.type));
  const auto is_aligned = [&](std::int64_t count) { return count % vector == 0; };
  const bool packed =
      planes.strides[1] == 1 && std::ranges::all_of(std::array{planes.shape[1], planes.offset, planes.strides[0],
                                                               planes.strides[2], planes.strides[3]},
                                                    is_aligned);
  // Few enough that all run at once, since each begins by laying out the whole picture's masks.
  const std::int64_t blocks = std::clamp<std::int64_t>(2 * job.target.multiprocessors / kept.shape[0], 1,
                                                       (masks.capacity + kThreads - 1) / kThreads);
  return Source()
      .constants({{"OBJECTS", kept.shape[1]},
                  {"CAPACITY", masks.capacity},
                  {"BLOCKS", blocks},
                  {"CANDIDATES", inputs.back().shape[1]},
                  {"WIDTH", masks.width},
                  {"HEIGHT", masks.height},
                  {"COLUMNS", planes.shape[3]},
                  {"ROWS", planes.shape[2]},
                  {"PLANES", planes.shape[1]},
                  {"PLANE_STRIDE", planes.strides[1]},
                  {"CHUNK", packed ? vector : 1},
                  {"HAS_COEFFICIENTS", has_coefficients}})
      .alias("Plane", type_name(planes.type))
      .alias("Cells", pixels_type(planes))
      .alias("Kept", row_major_type(kept))
      .alias("Coefficients", row_major_type(coefficients))
      .alias("Frames", row_major_type(inputs[1]))
      .alias("Output", row_major_type(output))
      .kernel("vision/masks", kept.shape[0] * blocks * kThreads, kThreads,
              {kept, inputs[1], planes, coefficients, output});
}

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
