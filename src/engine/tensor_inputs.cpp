#include "engine/tensor_inputs.h"

#include <algorithm>
#include <random>

#include "base/dispatch.h"
#include "base/fail.h"
#include "base/limits.h"

namespace lobula {
namespace {

const NetworkPort& find_input(const Network& network, const std::string& name) {
  const auto port = std::ranges::find(network.inputs, name, &NetworkPort::name);
  if (port == network.inputs.end())
    fail<InputError>("{} has no input '{}'; it takes {}", network.source, name, list_ports(network.inputs));
  return *port;
}

void check_names(const Network& network, const NamedShapes& inputs) {
  for (const auto& [name, shape] : inputs) {
    find_input(network, name);
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; }))
      fail<InputError>("{}: the shape {} of the input '{}' is open; give every size", network.source, to_string(shape),
                       name);
  }
  for (const NetworkPort& port : network.inputs)
    if (!inputs.contains(port.name))
      fail<InputError>("{}: the input '{}' is missing; it takes {}", network.source, port.name,
                       list_ports(network.inputs));
}

/// How many times the first input holds the batch that the model fixes. Where it fixes none, 1 or that input's rows.
std::int64_t count_copies(const Network& network, const NamedShapes& inputs, bool open_axis_is_batch) {
  if (network.inputs.empty()) return 1;
  const Shape& declared = network.inputs[0].shape;
  const Shape& given = inputs.at(network.inputs[0].name);
  if (declared.empty() || given.empty()) return 1;
  const auto is_open = [](const NetworkPort& port) { return !port.shape.empty() && port.shape[0] < 0; };
  if (open_axis_is_batch && std::ranges::all_of(network.inputs, is_open)) return std::max<std::int64_t>(given[0], 1);
  if (declared[0] <= 0) return 1;
  return std::max<std::int64_t>(given[0] / declared[0], 1);
}

/// The shape of one copy's share of a tensor, if it fits the declared one.
std::optional<Shape> share_of(Shape shape, std::int64_t copies, const Shape& declared) {
  if (copies > 1) {
    if (shape.empty() || shape[0] % copies != 0) return std::nullopt;
    shape[0] /= copies;
    if (declared.empty() && shape == Shape{1}) shape.clear();
  }
  const auto fits = [](std::int64_t size, std::int64_t wanted) { return wanted < 0 || size == wanted; };
  return std::ranges::equal(shape, declared, fits) ? std::optional(shape) : std::nullopt;
}

}  // namespace

std::string list_ports(std::span<const NetworkPort> ports) {
  std::string text;
  for (const NetworkPort& port : ports)
    text +=
        fmt::format("{}'{}' ({} {})", text.empty() ? "" : ", ", port.name, to_string(port.type), to_string(port.shape));
  return text;
}

bool stands_for(DataType given, DataType declared) {
  return given == declared || (is_floating(given) && is_floating(declared));
}

NamedShapes checked_shapes(const Network& network, const NamedViews& inputs) {
  NamedShapes shapes;
  for (const auto& [name, view] : inputs) {
    if (const DataType type = find_input(network, name).type; !stands_for(view.type, type))
      fail<InputError>("{}: the input '{}' takes {}, not {}; convert the tensor", network.source, name, to_string(type),
                       to_string(view.type));
    shapes[name] = view.shape;
  }
  return shapes;
}

PlanKey plan_key_for(const Network& network, const NamedTensors& inputs) {
  NamedViews views;
  for (const auto& [name, tensor] : inputs) views[name] = view_of(tensor);
  return plan_key_for(network, checked_shapes(network, views), false);
}

PlanKey plan_key_for(const Network& network, const NamedShapes& inputs, bool open_axis_is_batch) {
  check_names(network, inputs);
  PlanKey key{.copies = count_copies(network, inputs, open_axis_is_batch)};
  if (key.copies > limits::kBatch)
    fail<InputError>("a batch of {} is over the limit of {}; run it in parts", key.copies, limits::kBatch);
  for (const NetworkPort& port : network.inputs) {
    const Shape& given = inputs.at(port.name);
    const std::optional<Shape> share = share_of(given, key.copies, port.shape);
    if (!share)
      fail<InputError>(
          "{}: the input '{}' takes the shape {}, not {}; only the first axis may grow, by one whole factor for all "
          "inputs",
          network.source, port.name, to_string(port.shape), to_string(given));
    key.input_shapes.push_back(*share);
  }
  return key;
}

void set_inputs(Execution& execution, const Network& network, const NamedTensors& inputs) {
  for (std::size_t i = 0; i < network.inputs.size(); ++i) {
    const Tensor& tensor = inputs.at(network.inputs[i].name);
    execution.set_input(i, tensor.cast(is_floating(tensor.type()) ? DataType::Float32 : tensor.type()));
  }
}

// Zeros draw less power than real data, which lets a device clock higher. Integers may be indices, so they are all 1.
NamedTensors random_inputs(const Network& network, const PlanKey& key) {
  std::minstd_rand random;
  NamedTensors inputs;
  for (std::size_t i = 0; i < network.inputs.size(); ++i) {
    Shape shape = key.input_shapes[i];
    if (shape.empty() && key.copies > 1) shape = {1};
    if (!shape.empty()) shape[0] *= key.copies;
    const DataType type = is_floating(network.inputs[i].type) ? DataType::Float32 : network.inputs[i].type;
    const bool varied = type == DataType::Float32 || type == DataType::UInt8;
    std::uniform_real_distribution<float> uniform(0, type == DataType::UInt8 ? 256 : 1);
    Tensor tensor(DataType::Float32, shape);
    for (float& value : tensor.values<float>()) value = varied ? uniform(random) : 1;
    inputs[network.inputs[i].name] = tensor.cast(type);
  }
  return inputs;
}

}  // namespace lobula
