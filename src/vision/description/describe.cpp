#include "vision/description/describe.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"
#include "import/instantiate.h"
#include "vision/description/metadata.h"
#include "vision/heads/head.h"

namespace lobula {
namespace {

/// Detectors that state their stride but not their size come from the yolov5 repository, whose default this is.
constexpr Size kStridedDetectorSize{640, 640};

Description describe_structure(const Network& network) {
  Description description{.source = network.source, .metadata = network.metadata};
  for (const NetworkPort& port : network.inputs) description.inputs.push_back({port.name, port.type, port.shape});
  for (const NetworkPort& port : network.outputs) description.outputs.push_back({port.name, port.type, port.shape});
  for (const auto& [name, weight] : network.weights) description.parameters += std::ssize(weight);
  for (const NetworkNode& node : network.nodes) ++description.operators[node.type];
  return description;
}

/// Whether the first input is laid out as pictures x channels x height x width.
bool starts_with_picture(const Network& network) {
  if (network.inputs.empty() || network.inputs[0].shape.size() != 4) return false;
  const Shape& shape = network.inputs[0].shape;
  return shape[1] == 1 || shape[1] == 3 || (shape[1] < 0 && shape[3] < 0);
}

std::optional<Size> choose_size(const Network& network, const ModelOptions& options, const Metadata& metadata,
                                const Head* named) {
  if (!starts_with_picture(network)) {
    if (options.size)
      fail<InputError>("{}: its input is not a picture of shape Nx3xHxW; leave out --size", network.source);
    return std::nullopt;
  }
  const Shape& shape = network.inputs[0].shape;
  std::optional<Size> wanted = options.size ? options.size : metadata.size;
  if (!wanted && named != nullptr) wanted = named->usual_size;
  if (!wanted && metadata.stride > 0) wanted = kStridedDetectorSize;
  const bool open = shape[2] < 0 || shape[3] < 0;
  if (open && !wanted) return std::nullopt;
  if (std::max(shape[2], shape[3]) > limits::kNetworkSide)
    fail<ModelError>("{}: its input of shape {} is over the limit of {} pixels a side", network.source,
                     to_string(shape), limits::kNetworkSide);

  const Size size{shape[3] < 0 ? wanted->width : static_cast<int>(shape[3]),
                  shape[2] < 0 ? wanted->height : static_cast<int>(shape[2])};
  if (options.size && size != *options.size)
    fail<InputError>(
        "{}: it was exported at a fixed size of {} and cannot run at {}; leave out --size, or export it again at "
        "that size or with dynamic axes",
        network.source, to_string(size), to_string(*options.size));
  if (const int stride = metadata.stride; open && stride > 0 && (size.width % stride != 0 || size.height % stride != 0))
    fail<InputError>("{}: the size {} is not a multiple of its stride of {}; use --size {}x{}", network.source,
                     to_string(size), stride, round_up(size.width, stride), round_up(size.height, stride));
  return size;
}

std::vector<Shape> choose_input_shapes(const Network& network, std::optional<Size> size) {
  std::vector<Shape> shapes;
  for (const NetworkPort& input : network.inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    if (!shape.empty() && shape[0] < 0) shape[0] = 1;
  }
  if (size) shapes[0] = {shapes[0][0], shapes[0][1] < 0 ? 3 : shapes[0][1], size->height, size->width};
  return shapes;
}

bool has_open_size(const Shape& shape) {
  return std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; });
}

/// Why no head can feed pictures to the network, or "".
std::string input_problem(const Network& network, const DescribedNetwork& described) {
  if (network.inputs.size() != 1)
    return fmt::format("it has {} inputs, where a head needs one, the picture", network.inputs.size());
  const NetworkPort& input = network.inputs[0];
  if (!starts_with_picture(network) || input.shape[0] == 0 || input.shape[1] == 1 || !is_floating(input.type))
    return fmt::format("its input is {} of shape {}, where a head needs real numbers of shape Nx3xHxW",
                       to_string(input.type), to_string(input.shape));
  return described.graph ? "" : "it leaves the size of its input open; give --size WxH";
}

HeadChoice choose_head(const Network& network, const DescribedNetwork& described, const Metadata& metadata,
                       const Head* named) {
  if (!metadata.problem.empty()) return {.problem = metadata.problem};
  if (std::string problem = input_problem(network, described); !problem.empty()) return {.problem = problem};
  const Evidence evidence{described.graph.value().outputs(), described.input_shapes[0][0],
                          described.description.size.value(), metadata};
  return named != nullptr ? check_head(*named, evidence) : recognise_head(evidence);
}

}  // namespace

std::string_view to_string(Preprocessing::Resize resize) {
  return resize == Preprocessing::Resize::Letterbox ? "letterbox" : "stretch";
}

DescribedNetwork describe_network(const Network& network, const ModelOptions& options) {
  Metadata metadata = read_metadata(network.metadata, options);
  if (!options.labels.empty()) metadata.labels = read_labels(options.labels);
  const Head* named = find_head(options.head.empty() ? metadata.head : options.head);

  DescribedNetwork described{describe_structure(network)};
  Description& description = described.description;
  description.task = metadata.task;
  description.labels = metadata.labels;
  description.size = choose_size(network, options, metadata, named);
  described.input_shapes = choose_input_shapes(network, description.size);
  if (std::ranges::none_of(described.input_shapes, has_open_size))
    described.graph = instantiate(network, described.input_shapes);

  const HeadChoice choice = choose_head(network, described, metadata, named);
  if (choice.head == nullptr) {
    if (named != nullptr) fail<ModelError>("{}: {}", network.source, choice.problem);
    description.why_no_head = choice.problem;
    return described;
  }
  const Head& head = *choice.head;
  description.task = head.task;
  description.head = {.name = std::string(head.name),
                      .preprocessing = head.preprocessing,
                      .conf = head.conf,
                      .iou = head.iou,
                      .classes = choice.layout.classes,
                      .candidates = choice.layout.candidates,
                      .max_detections = std::min(limits::kDetections, choice.layout.candidates)};
  return described;
}

}  // namespace lobula
