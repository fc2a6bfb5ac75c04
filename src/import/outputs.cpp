#include "import/outputs.h"

#include <algorithm>

#include "base/fail.h"
#include "import/instantiate.h"

namespace lobula {
namespace {

/// A multiple of every usual stride, and of the usual patches of 14 and 16 pixels.
constexpr Size kGuessedSize{896, 896};

/// The inputs' shapes with every open size filled in. Each grows with `factor`, but for a picture's channels.
std::vector<Shape> trial_shapes(const Network& network, Size size, int factor) {
  std::vector<Shape> shapes;
  for (const NetworkPort& input : network.inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    const Shape filled =
        shape.size() == 4 ? Shape{factor, 3, factor * size.height, factor * size.width} : Shape(shape.size(), factor);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      if (shape[axis] < 0) shape[axis] = filled[axis];
  }
  return shapes;
}

std::optional<Graph> attempt(const Network& network, const std::vector<Shape>& shapes) {
  try {
    return instantiate(network, shapes);
  } catch (const ModelError&) {
    return std::nullopt;  // Shapes that nobody asked for need not fit.
  }
}

std::size_t shared_letters(std::string_view a, std::string_view b) {
  const auto from_start = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto from_end = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  return b.find(a) != std::string_view::npos ? 2 * a.size() : from_start + from_end;
}

[[noreturn]] void refuse_name(const Network& network, const std::string& name, std::vector<std::string_view> known) {
  constexpr std::size_t kShown = 8;
  std::ranges::reverse(known);  // Of equals, those near the end are the likeliest to be wanted.
  std::ranges::stable_sort(known, std::greater{}, [&](std::string_view other) { return shared_letters(name, other); });
  std::string list;
  for (std::size_t i = 0; i < std::min(kShown, known.size()); ++i)
    list += fmt::format("{}'{}'", i > 0 ? ", " : "", known[i]);
  fail<InputError>("{} has no tensor '{}'; give --outputs a layer's output, such as {}", network.source, name, list);
}

}  // namespace

void declare_outputs(Network& network, std::optional<Size> size) {
  const std::vector<Shape> shapes = trial_shapes(network, size.value_or(kGuessedSize), 1);
  const std::vector<Shape> doubled = trial_shapes(network, size.value_or(kGuessedSize), 2);
  const bool fixed = shapes == doubled;
  const std::optional<Graph> graph = fixed || size ? instantiate(network, shapes) : attempt(network, shapes);
  if (!graph) return;
  const std::optional<Graph> larger = fixed ? std::nullopt : attempt(network, doubled);

  for (std::size_t i = 0; i < network.outputs.size(); ++i) {
    const Value& value = *graph->outputs()[i].value;
    NetworkPort& port = network.outputs[i];
    port = {port.name, value.type, value.shape};
    const Shape other = larger ? larger->outputs()[i].value->shape : Shape{};
    for (std::size_t axis = 0; !fixed && axis < port.shape.size(); ++axis)
      if (axis >= other.size() || other[axis] != port.shape[axis]) port.shape[axis] = -1;
  }
}

void select_outputs(Network& network, const std::vector<std::string>& names, std::optional<Size> size) {
  std::vector<std::string_view> known;
  for (const NetworkNode& node : network.nodes) known.insert(known.end(), node.outputs.begin(), node.outputs.end());
  std::erase(known, "");

  const std::vector<NetworkPort> declared = std::exchange(network.outputs, {});
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0) refuse_name(network, name, known);
    if (std::ranges::count(network.outputs, name, &NetworkPort::name) == 0) network.outputs.push_back({name});
  }
  declare_outputs(network, size);
  for (NetworkPort& port : network.outputs)
    if (const auto same = std::ranges::find(declared, port.name, &NetworkPort::name); same != declared.end())
      port = *same;
  // The head that the model names reads the outputs that it had.
  if (!std::ranges::equal(network.outputs, declared, {}, &NetworkPort::name, &NetworkPort::name))
    network.metadata.erase("head");
}

}  // namespace lobula
