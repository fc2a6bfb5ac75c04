#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "graph/ops/letterbox.h"
#include "graph/ops/masks.h"

namespace lobula::cuda {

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

}  // namespace lobula::cuda
