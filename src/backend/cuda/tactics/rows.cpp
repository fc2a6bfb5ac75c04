// Kernels that work along one axis.
#include <bit>

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/dispatch.h"
#include "graph/ops/detection.h"
#include "graph/ops/gather.h"
#include "graph/ops/reductions.h"

namespace lobula::cuda {
namespace {

constexpr int kThreads = 256;

/// A kernel in which a team of lanes takes each row. `names` has the Row type's name for each of the views.
Kernel team_kernel(Source source, std::string_view file, const std::vector<View>& views,
                   std::initializer_list<std::string_view> names, int axis) {
  const Rows rows(views, axis);
  const int lanes = lanes_for(views[0], axis);
  source.constants({{"ROWS", rows.count()}, {"LENGTH", views[0].shape[axis]}, {"LANES", lanes}});
  for (std::size_t i = 0; const std::string_view name : names) source.alias(name, rows.type(i++));
  return source.kernel(file, rows.count() * lanes, kThreads, {views.begin(), views.end()});
}

/// The view with one more axis, so that each of its elements is a row.
View with_row_axis(View view, std::int64_t stride = 0) {
  view.shape.push_back(1);
  view.strides.push_back(stride);
  return view;
}

/// For each element of `output`, the whole line of `data` along the axis.
View lines_for(const View& output, View data, int axis) {
  data.shape = output.shape;
  const std::int64_t step = std::exchange(data.strides[axis], 0);
  return with_row_axis(data, step);
}

}  // namespace

Kernel reduce_kernel(const Job& job) {
  const auto& reduce = *job.step.op.as<ops::Reduce>();
  Source source;
  source.constants({{"KIND", static_cast<int>(reduce.kind)}})
      .alias("Sum", is_floating(job.step.inputs[0].type) ? "float" : "i64");
  return team_kernel(source, "rows/reduce", {job.step.inputs[0], job.step.outputs[0]}, {"Input", "Output"},
                     reduce.axis);
}

Kernel softmax_kernel(const Job& job) {
  return team_kernel({}, "rows/softmax", {job.step.inputs[0], job.step.outputs[0]}, {"Input", "Output"},
                     job.step.op.as<ops::Softmax>()->axis);
}

Kernel normalize_kernel(const Job& job) {
  const auto& normalize = *job.step.op.as<ops::Normalize>();
  const std::vector<View>& inputs = job.step.inputs;
  return team_kernel(Source().number("epsilon", normalize.epsilon), "rows/normalize",
                     {inputs[0], inputs[1], inputs[2], job.step.outputs[0]}, {"Input", "Scale", "Bias", "Output"},
                     normalize.axis);
}

Kernel decode_boxes_kernel(const Job& job) {
  const std::vector<View>& inputs = job.step.inputs;
  Source source;
  source.constants({{"CENTRED", job.step.op.as<ops::DecodeBoxes>()->centred}, {"HAS_OBJECTNESS", inputs.size() == 3}});
  return team_kernel(source, "vision/decode_boxes", {inputs[1], inputs[0], inputs.back(), job.step.outputs[0]},
                     {"Scores", "Boxes", "Objectness", "Output"}, 2);
}

Kernel softmax_mean_kernel(const Job& job) {
  const auto& mean = *job.step.op.as<ops::SoftmaxMean>();
  const Rows rows({job.step.inputs[0], job.step.outputs[0]}, mean.axis);
  const std::size_t length = mean.weights.size();
  std::string weights;
  for (const float weight : mean.weights) weights += literal(weight) + ", ";
  return Source()
      .constants({{"ROWS", rows.count()}, {"LENGTH", length}, {"PADDED_LENGTH", std::bit_ceil(length)}})
      .alias("Input", rows.type(0, std::has_single_bit(length) ? std::ssize(mean.weights) : 0))
      .alias("Output", rows.type(1))
      .line(fmt::format("INLINE float weight(int i) {{ const float all[] = {{{}}}; return all[i]; }}", weights))
      .kernel("rows/softmax_mean", rows.count(), kThreads, {job.step.inputs[0], job.step.outputs[0]});
}

Kernel gather_kernel(const Job& job) {
  const int axis = job.step.op.as<ops::Gather>()->axis;
  const View& data = job.step.inputs[0];
  const View& indices = job.step.inputs[1];
  const View& output = job.step.outputs[0];
  const Rows rows({with_row_axis(output), lines_for(output, data, axis), with_row_axis(indices)},
                  static_cast<int>(output.shape.size()));
  return Source()
      .constants({{"ROWS", rows.count()}, {"SIZE", data.shape[axis]}})
      .alias("Output", rows.type(0))
      .alias("Data", rows.type(1))
      .alias("Indices", rows.type(2))
      .kernel("rows/gather", rows.count(), kThreads, {data, indices, output});
}

Kernel resample_kernel(const Job& job) {
  const int axis = job.step.op.as<ops::Resample>()->axis;
  const std::vector<View>& inputs = job.step.inputs;
  const View& output = job.step.outputs[0];
  const auto taps_for = [&](const View& table) {
    View spread{table.buffer, table.type, table.offset, output.shape, Strides(output.shape.size())};
    spread.strides[axis] = table.strides[0];
    return with_row_axis(spread, table.strides[1]);
  };
  const Rows rows({with_row_axis(output), lines_for(output, inputs[0], axis), taps_for(inputs[1]), taps_for(inputs[2])},
                  static_cast<int>(output.shape.size()));
  return Source()
      .constants({{"ROWS", rows.count()}, {"SIZE", inputs[0].shape[axis]}, {"TAPS", inputs[1].shape[1]}})
      .alias("Output", rows.type(0))
      .alias("Data", rows.type(1))
      .alias("Positions", rows.type(2))
      .alias("Weights", rows.type(3))
      .kernel("rows/resample", rows.count(), kThreads, {inputs[0], inputs[1], inputs[2], output});
}

}  // namespace lobula::cuda
