// The kernels of OpenPose and MTCNN.
#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "graph/ops/crops.h"
#include "graph/ops/skeletons.h"

namespace lobula::cuda {
namespace {

constexpr int kThreads = 256;

std::string strided_type(const View& view) {
  std::string type = fmt::format("Strided<{}", type_name(view.type));
  for (const std::int64_t stride : view.strides) type += fmt::format(", {}", stride);
  return type + ">";
}

/// With the size of the step's first input, and the type of its output.
Source source_for(const Step& step) {
  Source source;
  source.line("#include \"common/strided.cuh\"")
      .constants({{"HEIGHT", step.inputs[0].shape[2]}, {"WIDTH", step.inputs[0].shape[3]}})
      .alias("Output", strided_type(step.outputs[0]));
  return source;
}

}  // namespace

Kernel peaks_kernel(const Job& job) {
  const View& maps = job.step.inputs[0];
  return source_for(job.step)
      .constants({{"ZOOM", ops::kSkeletonZoom}, {"N", maps.shape[0]}, {"PARTS", maps.shape[1]}})
      .number("threshold", job.step.op.as<ops::Peaks>()->threshold)
      .alias("Maps", strided_type(maps))
      .kernel("vision/peaks", element_count(maps.shape) * 32, kThreads, {maps, job.step.outputs[0]});
}

Kernel limbs_kernel(const Job& job) {
  const auto& op = *job.step.op.as<ops::Limbs>();
  const std::vector<View>& inputs = job.step.inputs;
  const View& output = job.step.outputs[0];
  std::string table;
  for (const auto& [from, to, field] : op.limbs) table += fmt::format("{{{}, {}, {}}}, ", from, to, field);
  return source_for(job.step)
      .constants({{"ZOOM", ops::kSkeletonZoom},
                  {"N", output.shape[0]},
                  {"LIMBS", output.shape[1]},
                  {"CAPACITY", output.shape[2]}})
      .number("threshold", op.threshold)
      .line(fmt::format("__device__ const int ALL_LIMBS[][3] = {{{}}};", table))
      .line("INLINE int limb(int number, int member) { return ALL_LIMBS[number][member]; }")
      .alias("Maps", strided_type(inputs[0]))
      .alias("Peaks", strided_type(inputs[1]))
      .kernel("vision/limbs", element_count(output.shape), kThreads, {inputs[0], inputs[1], output});
}

Kernel crops_kernel(const Job& job) {
  const std::vector<View>& inputs = job.step.inputs;
  const View& output = job.step.outputs[0];
  return source_for(job.step)
      .constants({{"CROPS", output.shape[0]},
                  {"COUNT", inputs[1].shape[1]},
                  {"CHANNELS", output.shape[1]},
                  {"SIDE", output.shape[2]}})
      .number("outside", job.step.op.as<ops::Crops>()->outside)
      .alias("Pictures", strided_type(inputs[0]))
      .alias("Boxes", strided_type(inputs[1]))
      .kernel("vision/crops", element_count(output.shape), kThreads, {inputs[0], inputs[1], output});
}

}  // namespace lobula::cuda
