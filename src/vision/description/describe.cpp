#include "vision/description/describe.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"
#include "import/instantiate.h"
#include "vision/description/inputs.h"
#include "vision/description/metadata.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

/// Detectors that state their stride but not their size come from the yolov5 repository, whose default this is.
constexpr Size kStridedDetectorSize{640, 640};

/// Of the usual convolutional backbones.
constexpr int kUsualStride = 32;

Description describe_structure(const Network& network) {
  Description description{.source = network.source};
  for (const NetworkPort& port : network.inputs) description.inputs.push_back({port.name, port.type, port.shape});
  for (const NetworkPort& port : network.outputs) description.outputs.push_back({port.name, port.type, port.shape});
  for (const auto& [name, weight] : network.weights) description.parameters += std::ssize(weight);
  for (const NetworkNode& node : network.nodes) ++description.operators[node.type];
  return description;
}

/// The sides that the model gives its picture, with -1 for an open one.
Size declared_size(const Network& network, const PictureInput& picture) {
  const Shape& shape = network.inputs[picture.index].shape;
  if (std::max(shape[picture.width_axis()], shape[picture.height_axis()]) > limits::kNetworkSide)
    fail<ModelError>("{}: its input of shape {} is over the limit of {} pixels a side", network.source,
                     to_string(shape), limits::kNetworkSide);
  return {static_cast<int>(shape[picture.width_axis()]), static_cast<int>(shape[picture.height_axis()])};
}

int stride_of(const Metadata& metadata, const Head* head) {
  return metadata.stride > 0 || head == nullptr ? metadata.stride : head->stride;
}

std::optional<Size> choose_size(const Network& network, const Metadata& metadata, const Head* head) {
  const std::optional<PictureInput> picture = find_picture_input(network);
  if (!picture) {
    if (metadata.size_is_chosen)
      fail<InputError>("{}: its input is not a picture of shape Nx3xHxW or NxHxWx3; leave out --size", network.source);
    return std::nullopt;
  }
  const Size declared = declared_size(network, *picture);
  std::optional<Size> wanted = metadata.size;
  if (!wanted && head != nullptr) wanted = head->usual_size;
  if (!wanted && metadata.stride > 0) wanted = kStridedDetectorSize;
  const bool open = declared.width < 0 || declared.height < 0;
  if (open && !wanted) return std::nullopt;

  const Size size{declared.width < 0 ? wanted->width : declared.width,
                  declared.height < 0 ? wanted->height : declared.height};
  if (metadata.size_is_chosen && size != metadata.size)
    fail<InputError>(
        "{}: it was exported at a fixed size of {} and cannot run at {}; leave out --size, or export it again at "
        "that size or with dynamic axes",
        network.source, to_string(size), to_string(wanted.value()));
  const int stride = stride_of(metadata, head);
  if (open && stride > 0 && (size.width % stride != 0 || size.height % stride != 0))
    fail<InputError>("{}: the size {} is not a multiple of its stride of {}; use --size {}x{}", network.source,
                     to_string(size), stride, round_up(size.width, stride), round_up(size.height, stride));
  return size;
}

bool has_open_size(const Shape& shape) {
  return std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; });
}

void instantiate_at(const Network& network, std::optional<Size> size, DescribedNetwork& described) {
  described.description.size = size;
  described.input_shapes = input_shapes_at(network, size);
  described.graph.reset();
  if (std::ranges::none_of(described.input_shapes, has_open_size))
    described.graph = instantiate(network, described.input_shapes);
}

/// Shows what the chosen size makes of each open axis. The batch stays open.
void close_shapes(std::vector<TensorInfo>& tensors, const std::vector<Port>& ports) {
  for (std::size_t i = 0; i < tensors.size(); ++i)
    if (const Shape& shape = ports.at(i).value->shape; !shape.empty() && shape.size() == tensors[i].shape.size())
      std::copy(shape.begin() + 1, shape.end(), tensors[i].shape.begin() + 1);
}

/// Why no head can feed pictures to the network, or "".
std::string input_problem(const Network& network, const DescribedNetwork& described) {
  const std::optional<PictureInput> picture = find_picture_input(network);
  if (network.inputs.empty()) return "it has no input";
  const NetworkPort& input = network.inputs[picture ? picture->index : 0];
  if (!picture || input.shape[0] == 0 || input.type == DataType::Int8 || input.type == DataType::Bool)
    return fmt::format(
        "its input is {} of shape {}, where a head needs real numbers or bytes of shape Nx3xHxW or NxHxWx3",
        to_string(input.type), to_string(input.shape));
  if (!described.description.size) return "it leaves the size of its input open; give --size WxH or --head";
  for (std::size_t i = 0; i < network.inputs.size(); ++i) {
    const auto& [name, type, declared] = network.inputs[i];
    const Shape& shape = described.input_shapes[i];
    if (i != picture->index && (has_open_size(shape) || !companion_input(name, {type, shape}, {})))
      return fmt::format(
          "no head can fill its input '{}' of shape {}; beside the picture, heads know scale_factor, im_shape, "
          "orig_target_sizes and pixel_mask",
          name, to_string(declared));
  }
  return "";
}

HeadChoice choose_head(const Network& network, const DescribedNetwork& described, const Metadata& metadata,
                       const Head* named) {
  if (!metadata.problem.empty()) return {.problem = metadata.problem};
  if (std::string problem = input_problem(network, described); !problem.empty()) return {.problem = problem};
  const std::int64_t batch = described.input_shapes[find_picture_input(network).value().index][0];
  const Evidence evidence{described.graph.value().outputs(), batch, described.description.size.value(), metadata};
  if (named == nullptr) return recognise_head(evidence);
  HeadChoice choice = check_head(*named, evidence);
  if (const std::string flags = choice.head == nullptr ? fitting_head_flags(evidence) : ""; !flags.empty())
    choice.problem += fmt::format(" ({})", flags);
  return choice;
}

/// The head of a model that states no size, if a trial at a common one leaves no doubt.
const Head* recognise_at_any_size(const Network& network, const Metadata& metadata) {
  try {
    DescribedNetwork trial;
    instantiate_at(network, kStridedDetectorSize, trial);
    return choose_head(network, trial, metadata, nullptr).head;
  } catch (const ModelError&) {
    return nullptr;  // It may well run at the size that the user is then asked for.
  }
}

Preprocessing choose_preprocessing(const Network& network, const Metadata& metadata, const Head& head) {
  const PictureInput picture = find_picture_input(network).value();
  const NetworkPort& input = network.inputs[picture.index];
  Preprocessing pre = head.preprocessing;
  pre.resize = metadata.resize.value_or(pre.resize);
  pre.padding = metadata.padding.value_or(pre.padding);
  pre.centred = metadata.centred.value_or(pre.centred);
  pre.crop_fraction = metadata.crop_fraction.value_or(pre.crop_fraction);
  pre.fill = metadata.fill.value_or(pre.fill);
  pre.grey = input.shape[picture.channel_axis()] == 1;
  pre.bgr = !pre.grey && metadata.bgr.value_or(pre.bgr);
  if (!is_floating(input.type)) {  // A network that takes bytes scales them itself.
    pre.mean = Preprocessing{}.mean;
    pre.scale = Preprocessing{}.scale;
  }
  pre.mean = metadata.mean.value_or(pre.mean);
  if (metadata.deviation) std::ranges::transform(*metadata.deviation, pre.scale.begin(), [](float x) { return 1 / x; });
  return pre;
}

HeadInfo describe_head(const Network& network, const Metadata& metadata, const HeadChoice& choice) {
  const Head& head = *choice.head;
  const Layout& layout = choice.layout;
  const Size declared = declared_size(network, find_picture_input(network).value());
  const bool open = declared.width < 0 && declared.height < 0;
  const int stride = stride_of(metadata, &head);
  HeadInfo info{.name = std::string(head.name),
                .preprocessing = choose_preprocessing(network, metadata, head),
                .conf = metadata.conf.value_or(head.conf),
                .iou = metadata.iou.value_or(head.iou),
                .classes = layout.classes > 0 ? layout.classes : std::ssize(metadata.labels),
                .candidates = layout.candidates,
                .max_detections = std::min(metadata.max_detections.value_or(limits::kDetections), layout.candidates),
                .keypoints = layout.keypoints,
                .stride = stride > 0 ? stride : kUsualStride};
  if (info.preprocessing.resize == Preprocessing::Resize::Crop && (head.task == "semantic" || head.task == "matte"))
    fail<ModelError>("{}: its map must cover the whole picture, so resize cannot be crop; use stretch or letterbox",
                     network.source);
  if (info.preprocessing.padding == Padding::Minimal) {
    if (!open)
      fail<InputError>(
          "{}: minimal padding needs a model whose size is open, but it has a fixed one; leave out --pad, "
          "or export it with dynamic axes",
          network.source);
    if (const auto resize = info.preprocessing.resize;
        resize == Preprocessing::Resize::Stretch || resize == Preprocessing::Resize::Crop)
      fail<InputError>("{}: its pictures are resized by {}, which pads nothing; leave out --pad", network.source,
                       to_string(resize));
  } else {
    info.size_follows_picture = open && head.size_for != nullptr && !metadata.size_is_chosen;
  }
  return info;
}

}  // namespace

std::string_view to_string(Preprocessing::Resize resize) {
  constexpr std::array kNames{"letterbox", "stretch", "crop", "shrink"};
  return kNames.at(static_cast<std::size_t>(resize));
}

DescribedNetwork describe_network(const Network& network, const ModelOptions& options) {
  const Metadata metadata = read_metadata(network.metadata, options);
  const Head* named = find_head(metadata.head);
  std::optional<Size> size = choose_size(network, metadata, named);
  if (!size && named == nullptr && find_picture_input(network))
    size = choose_size(network, metadata, recognise_at_any_size(network, metadata));

  DescribedNetwork described{describe_structure(network)};
  Description& description = described.description;
  description.metadata = metadata.values;
  description.task = metadata.task;
  description.labels = metadata.labels;
  instantiate_at(network, size, described);
  if (metadata.size_is_chosen && described.graph) {
    close_shapes(description.inputs, described.graph->inputs());
    close_shapes(description.outputs, described.graph->outputs());
  }

  const HeadChoice choice = choose_head(network, described, metadata, named);
  if (choice.head == nullptr) {
    if (named != nullptr) fail<ModelError>("{}: {}", network.source, choice.problem);
    description.why_no_head = choice.problem;
    description.fitting_heads = choice.fitting;
    return described;
  }
  description.task = choice.head->task;
  if (description.labels.size() < choice.layout.labels.size()) description.labels = choice.layout.labels;
  description.head = describe_head(network, metadata, choice);
  return described;
}

}  // namespace lobula
