#include "vision/heads/pipeline.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "graph/ops/detection.h"
#include "vision/heads/head.h"

namespace lobula::pipeline {
namespace {

/// On one axis, a picture's coordinate x lies at offset + x * ratio in the network's input.
struct Span {
  double ratio = 1;
  int offset = 0;
  int resized = 0;
  int source = 0;

  Span(int source_size, int network_size, double scale) : ratio(scale), source(source_size) {
    // Halves round to even, as in Python, where the models were trained.
    resized = std::clamp(static_cast<int>(std::lrint(source * ratio)), 1, network_size);
    offset = (network_size - resized) / 2;
  }

  float to_picture(float x) const {
    return static_cast<float>(std::clamp<double>((static_cast<double>(x) - offset) / ratio, 0, source));
  }
};

/// Across, then down.
std::pair<Span, Span> place(const PictureView& picture, const Description& description) {
  const Size size = description.size.value();
  double across = static_cast<double>(size.width) / picture.width;
  double down = static_cast<double>(size.height) / picture.height;
  if (description.head.value().preprocessing.resize == Preprocessing::Resize::Letterbox)
    across = down = std::min(across, down);
  return {{picture.width, size.width, across}, {picture.height, size.height, down}};
}

std::array<std::int32_t, 3> channel_offsets(PixelFormat format) {
  switch (format) {
    case PixelFormat::Bgr: return {2, 1, 0};
    case PixelFormat::Grey: return {0, 0, 0};
    case PixelFormat::Rgb: break;
  }
  return {0, 1, 2};
}

}  // namespace

void add_head(Graph& graph, const Description& description) {
  const HeadInfo& head = description.head.value();
  const Preprocessing& pre = head.preprocessing;
  const Size size = description.size.value();
  Value* input = graph.inputs().at(0).value;
  const std::int64_t batch = input->shape[0];

  Value* frames = graph.add_input("frames", {DataType::UInt8, {batch, sizeof(ops::Frame)}});
  Value* thresholds = graph.add_input("thresholds", {DataType::Float32, {batch, 2}});
  graph.name_new_nodes("preprocess");
  const ops::Letterbox letterbox{size.width, size.height, pre.bgr, pre.fill, pre.mean, pre.scale};
  graph.replace_input(input, graph.add(letterbox, {frames}));

  graph.name_new_nodes("postprocess");
  Value* candidates = find_head(head.name)->decode(graph, graph.take_outputs(), size);
  const Values kept = graph.add_node(ops::Nms{head.max_detections}, {candidates, thresholds});
  graph.add_output("detections", kept[kDetections]);
  graph.add_output("counts", kept[kCounts]);
  graph.prune();
}

ops::Frame frame_for(const PictureView& picture, const Description& description) {
  validate(picture);
  if (picture.pitch > std::numeric_limits<std::int32_t>::max())
    fail<InputError>("a picture's rows are {} bytes apart, which is over 2 GiB; copy it to a Picture", picture.pitch);
  const auto [across, down] = place(picture, description);
  return {.width = picture.width,
          .height = picture.height,
          .pitch = static_cast<std::int32_t>(picture.pitch),
          .pixel_bytes = bytes_per_pixel(picture.format),
          .channel_offsets = channel_offsets(picture.format),
          .left = across.offset,
          .top = down.offset,
          .resized_width = across.resized,
          .resized_height = down.resized};
}

Result read_result(const Tensor& detections, const Tensor& counts, std::size_t slot, const PictureView& picture,
                   const Description& description) {
  const std::int64_t capacity = detections.shape()[1];
  const std::int64_t fields = detections.shape()[2];
  const std::int64_t count = counts.values<std::int32_t>()[slot];
  const auto [across, down] = place(picture, description);

  Result result{.width = picture.width, .height = picture.height, .truncated = count > capacity};
  for (std::int64_t i = 0; i < std::min(count, capacity); ++i) {
    const auto row = detections.values<float>().subspan((slot * capacity + i) * fields, fields);
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); }))
      fail<ModelError>("{}: it gave a box or score that is not a number; try --precision fp32, and check its weights",
                       description.source);
    const auto id = static_cast<int>(row[5]);
    result.detections.push_back({.class_id = id,
                                 .name = description.labels.empty() ? std::to_string(id) : description.labels.at(id),
                                 .score = row[4],
                                 .box = {across.to_picture(row[0]), down.to_picture(row[1]), across.to_picture(row[2]),
                                         down.to_picture(row[3])}});
  }
  return result;
}

}  // namespace lobula::pipeline
