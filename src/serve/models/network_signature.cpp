#include "serve/models/network_signature.h"

#include <algorithm>

#include "serve/models/ports.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

constexpr NetworkOptions kBatched{.open_axis_is_batch = true};

bool is_open(const Shape& shape) { return std::ranges::count(shape, -1) != 0; }

/// Of a picture's shape, with or without its batch axis.
Port::Format format_of(const Shape& shape) {
  if (shape.size() != 3 && shape.size() != 4) return Port::Format::None;
  const auto is_channels = [](std::int64_t size) { return size == 1 || size == 3; };
  if (is_channels(shape[shape.size() - 3])) return Port::Format::Nchw;
  return is_channels(shape.back()) ? Port::Format::Nhwc : Port::Format::None;
}

/// Fills the open sides of a picture input.
Shape at_size(Shape shape, const std::optional<Size>& size) {
  if (!size || shape.size() != 4 || format_of(shape) == Port::Format::None) return shape;
  const std::span sides = std::span(shape).subspan(format_of(shape) == Port::Format::Nchw ? 2 : 1, 2);
  if (sides[0] < 0) sides[0] = size->height;
  if (sides[1] < 0) sides[1] = size->width;
  return shape;
}

Signature whole_signature(const Description& description) {
  Signature whole;
  for (const auto& [name, type, shape] : description.inputs)
    whole.inputs.push_back({name, type, shape, {}, shape.size() == 4 ? format_of(shape) : Port::Format::None});
  for (const auto& [name, type, shape] : description.outputs) {
    Port& port = whole.outputs.emplace_back(Port{name, type, shape});
    if (shape.size() == 2 && shape[1] == std::ssize(description.labels)) port.labels = description.labels;
  }
  return whole;
}

/// Shapes that the network should accept. Where it does not, nothing is learnt.
NamedShapes sample_shapes(const Description& description, std::int64_t batch) {
  constexpr std::int64_t kAnySize = 32;
  NamedShapes shapes;
  for (const TensorInfo& input : description.inputs) {
    Shape shape = at_size(input.shape, description.size);
    if (!shape.empty() && (shape[0] < 0 || batch > 1)) shape[0] = batch;
    std::ranges::replace(shape, -1, kAnySize);
    shapes[input.name] = shape;
  }
  return shapes;
}

/// Empty if the sample does not fit.
std::vector<TensorInfo> sample_outputs(const Model& model) {
  try {
    return model.outputs_for(sample_shapes(model.description(), 1), kBatched);
  } catch (const ModelError&) {
    return {};
  } catch (const InputError&) {
    return {};
  }
}

/// Exporters may leave an output's shape out, or get it wrong.
void correct_outputs(Signature& whole, const std::vector<TensorInfo>& sample) {
  const bool open = std::ranges::any_of(whole.inputs, is_open, &Port::dims);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    Shape& dims = whole.outputs[i].dims;
    if (!agree(dims, sample[i].shape)) dims = open ? Shape(sample[i].shape.size(), -1) : sample[i].shape;
  }
}

/// Why the tensors have no batch axis, or "".
std::string obstacle_to_batching(const Model& model, const Signature& whole, const std::vector<Port>& outputs,
                                 const std::vector<TensorInfo>& sample) {
  const auto first = [](const Port& port) { return port.dims.empty() ? 0 : port.dims[0]; };
  const auto lacks = [](std::string_view kind, const Port& port) {
    return fmt::format("the {} '{}' has the shape {}, with no batch axis", kind, port.name, list_text(port.dims));
  };
  if (whole.inputs.empty()) return "the model has no input";
  const std::int64_t axis = first(whole.inputs[0]);
  for (const Port& port : whole.inputs)
    if (std::abs(first(port)) != 1 || first(port) != axis) return lacks("input", port);
  for (const Port& port : outputs) {
    const auto found = std::ranges::find(sample, port.name, &TensorInfo::name);
    if ((first(port) != axis && first(port) != -1) || (found != sample.end() && found->shape[0] != 1))
      return lacks("output", port);
  }
  try {
    if (!sample.empty()) model.outputs_for(sample_shapes(model.description(), 2), kBatched);
  } catch (const ModelError& error) {
    return error.what();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

}  // namespace

Signature tensor_signature(const Model& model, const Blueprint& blueprint, int usual_max_batch) {
  const Settings& settings = blueprint.settings;
  Signature whole = whole_signature(model.description());
  const std::vector<TensorInfo> sample = sample_outputs(model);
  correct_outputs(whole, sample);
  const std::vector<Port> outputs = served_outputs(whole, settings);

  // Batching a fixed shape of [1] would show it as [-1,1], which its clients do not expect.
  const auto is_lone = [](const Port& port) { return port.dims == Shape{1}; };
  const bool suits = std::ranges::none_of(whole.inputs, is_lone) && std::ranges::none_of(outputs, is_lone);
  const std::optional<bool> omitted = dims_omit_batch(whole, settings);
  const bool asked = settings.max_batch ? *settings.max_batch > 0 : omitted.value_or(settings.asks_for_batching);
  int max_batch = settings.max_batch.value_or(asked || omitted.value_or(suits) ? usual_max_batch : 0);
  if (max_batch > 0) {
    const std::string obstacle = obstacle_to_batching(model, whole, outputs, sample);
    if (asked && !obstacle.empty())
      reject(
          "its configuration asks for batching, but {}; set max_batch_size: 0 and give whole shapes as dims, or "
          "export it with a batch axis",
          obstacle);
    if (!obstacle.empty()) max_batch = 0;
  }
  return reconcile(whole, settings, max_batch, blueprint.folder);
}

std::vector<NamedShapes> declared_shapes(const Signature& signature, const Description& description,
                                         const Settings& settings) {
  std::vector<std::map<std::string, Shape>> samples = settings.shapes;
  samples.emplace_back();
  std::vector<NamedShapes> all;
  for (const auto& sample : samples) {
    for (const auto& [name, dims] : sample) {
      const Port* port = find_port(signature.inputs, name);
      if (port == nullptr) reject("model_warmup lists '{}', but the inputs are {}", name, names_of(signature.inputs));
      if (!agree(dims, port->dims) || is_open(dims))
        reject("model_warmup gives '{}' the dims {}, which must be fixed, and fit {}", name, list_text(dims),
               list_text(port->dims));
    }
    NamedShapes shapes;
    for (const Port& port : signature.inputs) {
      Shape shape = sample.contains(port.name) ? sample.at(port.name) : port.dims;
      if (signature.max_batch > 0) shape.insert(shape.begin(), 1);
      shapes[port.name] = at_size(signature.to_network(port, shape), description.size);
    }
    const bool fixed = std::ranges::none_of(shapes, [](const auto& entry) { return is_open(entry.second); });
    if (fixed && std::ranges::count(all, shapes) == 0) all.push_back(shapes);
  }
  return all;
}

std::string ultralytics_metadata(const Description& description) {
  if (!description.metadata.contains("names") || !description.metadata.contains("stride")) return "";
  // The client evaluates this, and makes each key an attribute, so it has only known keys and quoted text.
  std::string text;
  for (const char* key : {"args", "batch", "channels", "end2end", "imgsz", "kpt_shape", "names", "stride", "task"})
    if (description.metadata.contains(key))
      text += fmt::format("{}\"{}\": {}", text.empty() ? "{" : ", ", key, json_string(description.metadata.at(key)));
  return text + '}';
}

}  // namespace lobula::serve
