// Kernels that read pictures between their pixels.
#include "graph/ops/sampling.h"

#include <numeric>

#include "backend/cuda/tactics/source.h"
#include "backend/cuda/tactics/tactics.h"
#include "base/limits.h"

namespace lobula::cuda {
namespace {

constexpr int kThreads = 256;

/// The view with a row for each element of the output: `strides` has one for each of its axes, then the row's step.
View for_each_element(View view, const View& output, Strides strides) {
  view.shape = output.shape;
  view.shape.push_back(1);
  view.strides = std::move(strides);
  view.strides.resize(view.shape.size());
  return view;
}

Source source_for(const Rows& rows, const View& pictures) {
  Source source;
  source
      .constants({{"ROWS", rows.count()},
                  {"HEIGHT", pictures.shape[2]},
                  {"WIDTH", pictures.shape[3]},
                  {"ROW_STRIDE", pictures.strides[2]},
                  {"COLUMN_STRIDE", pictures.strides[3]}})
      .alias("Output", rows.type(0))
      .alias("Plane", rows.type(1));
  return source;
}

}  // namespace

Kernel sample_kernel(const Job& job) {
  const View& pictures = job.step.inputs[0];
  const View& points = job.step.inputs[1];
  const View& output = job.step.outputs[0];
  const Strides& steps = points.strides;
  const Rows rows({for_each_element(output, output, output.strides),
                   for_each_element(pictures, output, {pictures.strides[0], pictures.strides[1]}),
                   for_each_element(points, output, {steps[0], 0, steps[1], steps[2], steps[3]})},
                  4);
  return source_for(rows, pictures)
      .alias("Point", rows.type(2))
      .kernel("vision/sample", rows.count(), kThreads, {pictures, points, output});
}

Kernel roi_align_kernel(const Job& job) {
  const auto& align = *job.step.op.as<ops::RoiAlign>();
  const View& pictures = job.step.inputs[0];
  const View& boxes = job.step.inputs[1];
  const View& numbers = job.step.inputs[2];
  const View& output = job.step.outputs[0];
  const Rows rows(
      {for_each_element(output, output, output.strides), for_each_element(pictures, output, {0, pictures.strides[1]}),
       for_each_element(boxes, output, {boxes.strides[0], 0, 0, 0, boxes.strides[1]}),
       for_each_element(numbers, output, numbers.strides),
       for_each_element({.type = DataType::Int32}, output, {0, 0, align.width, 1})},
      4);
  const Packer bin_numbers = [count = align.height * align.width] {
    Tensor table(DataType::Int32, {count});
    std::iota(table.values<std::int32_t>().begin(), table.values<std::int32_t>().end(), 0);
    return table;
  };
  return source_for(rows, pictures)
      .constants({{"PICTURES", pictures.shape[0]},
                  {"PICTURE_STRIDE", pictures.strides[0]},
                  {"BINS_ACROSS", align.width},
                  {"BINS_DOWN", align.height},
                  {"SAMPLES", align.samples},
                  {"MOST_SAMPLES", limits::kRoiSamples},
                  {"MAXIMUM", align.maximum},
                  {"AT_LEAST_A_PIXEL", align.at_least_a_pixel}})
      .alias("Corners", rows.type(2))
      .alias("Picture", rows.type(3))
      .alias("Bin", rows.type(4))
      .kernel("vision/roi_align", rows.count(), kThreads, {pictures, boxes, numbers, bin_numbers, output});
}

}  // namespace lobula::cuda
