#include "serve/models/ports.h"

#include <algorithm>

#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

const Port& require_port(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const Port* port = find_port(ports, name);
  if (port == nullptr)
    reject("the configuration lists the {0} '{1}', but the model's {0}s are {2}; correct it, or leave it out", kind,
           name, names_of(ports));
  return *port;
}

/// A line is a class, so a blank one counts, unless the others are just as many as the classes.
std::vector<std::string> read_labels(const std::filesystem::path& file, const Shape& dims) {
  const std::string text = read_text(file, limits::kLabelFileBytes);
  std::vector<std::string> labels;
  for (const std::string_view line : split(trimmed(text).empty() ? "" : std::string_view(text), '\n'))
    labels.emplace_back(trimmed(line));
  if (std::ranges::count(dims, -1) == 0 && std::ssize(labels) - std::ranges::count(labels, "") == element_count(dims))
    std::erase(labels, "");
  return labels;
}

void take_dims(Port& port, const Port& declared, const Shape& whole, int max_batch) {
  Shape inner = declared.reshape.value_or(declared.dims);
  const bool scalar = port.dims.empty() && inner == Shape{1};
  if (scalar) return;
  if (!agree(inner, port.dims)) {
    Shape meant = inner;
    if (max_batch > 0) meant.insert(meant.begin(), -1);
    reject(
        "'{}' has the shape {} in the model, but {} by its dims {} and a max_batch_size of {}; write dims: {}, or "
        "leave them out",
        port.name, list_text(whole), list_text(meant), list_text(declared.dims), max_batch,
        list_text(port.dims.empty() ? Shape{1} : port.dims));
  }
  if (declared.reshape) {
    port.dims = declared.dims;
    port.reshape = declared.reshape;
  } else {
    std::ranges::transform(inner, port.dims, port.dims.begin(), [](auto a, auto b) { return std::max(a, b); });
  }
}

Port reconcile_port(Port port, const std::vector<DeclaredPort>& all, int max_batch,
                    const std::filesystem::path& folder) {
  const Shape whole = port.dims;
  if (max_batch > 0) port.dims.erase(port.dims.begin());
  for (const auto& [declared, typed] : all) {
    if (declared.name != port.name) continue;
    if (typed && declared.type != port.type)
      reject("'{}' is {} in the model, but {} in the configuration; correct its data_type, or leave it out", port.name,
             name_of(port.type), name_of(declared.type));
    if (!declared.dims.empty()) take_dims(port, declared, whole, max_batch);
    if (declared.format != Port::Format::None) port.format = declared.format;
    port.label_file = declared.label_file;
    if (!port.label_file.empty()) port.labels = read_labels(folder / port.label_file, port.dims);
  }
  if (port.dims.empty()) {  // The protocol has no scalars.
    port.dims = {1};
    port.reshape.emplace();
  }
  if (port.dims.size() != 3) port.format = Port::Format::None;
  return port;
}

}  // namespace

std::optional<bool> dims_omit_batch(const Signature& model, const Settings& settings) {
  for (const auto& [all, ports] : {std::tie(settings.inputs, model.inputs), std::tie(settings.outputs, model.outputs)})
    for (const auto& [declared, typed] : all)
      if (const Port* port = find_port(ports, declared.name); port != nullptr && !declared.dims.empty())
        return declared.reshape.value_or(declared.dims).size() < port->dims.size();
  return std::nullopt;
}

std::vector<Port> served_outputs(const Signature& model, const Settings& settings) {
  std::vector<Port> outputs;
  for (const DeclaredPort& declared : settings.outputs)
    outputs.push_back(require_port(model.outputs, declared.port.name, "output"));
  return outputs.empty() ? model.outputs : outputs;
}

Signature reconcile(const Signature& model, const Settings& settings, int max_batch,
                    const std::filesystem::path& folder) {
  for (const DeclaredPort& declared : settings.inputs) require_port(model.inputs, declared.port.name, "input");
  Signature signature{.max_batch = max_batch, .pictures = model.pictures};
  for (const Port& port : model.inputs)
    signature.inputs.push_back(reconcile_port(port, settings.inputs, max_batch, folder));
  for (const Port& port : served_outputs(model, settings))
    signature.outputs.push_back(reconcile_port(port, settings.outputs, max_batch, folder));
  return signature;
}

}  // namespace lobula::serve
