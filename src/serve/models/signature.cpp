#include "serve/models/signature.h"

#include <algorithm>
#include <array>

#include "serve/shared.h"

namespace lobula::serve {
namespace {

constexpr std::array<std::pair<Element, std::string_view>, 9> kElements{{{DataType::Float32, "FP32"},
                                                                         {DataType::Float16, "FP16"},
                                                                         {DataType::Float64, "FP64"},
                                                                         {DataType::Int64, "INT64"},
                                                                         {DataType::Int32, "INT32"},
                                                                         {DataType::Int8, "INT8"},
                                                                         {DataType::UInt8, "UINT8"},
                                                                         {DataType::Bool, "BOOL"},
                                                                         {kBytes, "BYTES"}}};

/// Rewrites a shape that fits `from` to fit `to`. Their open sizes correspond in order.
Shape translate(const Shape& shape, std::size_t batch_axes, const Shape& from, const Shape& to) {
  if (shape.size() != batch_axes + from.size()) return shape;
  Shape result(shape.begin(), shape.begin() + batch_axes);
  auto open = from.begin();
  for (const std::int64_t size : to) {
    if (size < 0) open = std::find(open, from.end(), -1);
    result.push_back(size < 0 ? shape[batch_axes + (open++ - from.begin())] : size);
  }
  return result;
}

}  // namespace

std::string_view name_of(Element type) {
  return std::ranges::find_if(kElements, [&](const auto& entry) { return entry.first == type; })->second;
}

Element parse_element(std::string_view name) {
  for (const auto& [type, known] : kElements)
    if (known == name) return type;
  reject("no model takes the type '{:.40}'; use FP32, FP16, FP64, INT64, INT32, INT8, UINT8, BOOL or BYTES", name);
}

Shape Signature::full_shape(const Port& port) const {
  Shape shape = port.dims;
  if (max_batch > 0) shape.insert(shape.begin(), -1);
  return shape;
}

Shape Signature::to_network(const Port& port, const Shape& shape) const {
  return port.reshape ? translate(shape, max_batch > 0 ? 1 : 0, port.dims, *port.reshape) : shape;
}

Shape Signature::to_client(const Port& port, const Shape& shape) const {
  return port.reshape ? translate(shape, max_batch > 0 ? 1 : 0, *port.reshape, port.dims) : shape;
}

Signature picture_signature(int max_batch) {
  return {max_batch, {{std::string(kPictureInput), kBytes, {1}}}, {{std::string(kPictureOutput), kBytes, {1}}}, true};
}

bool agree(const Shape& one, const Shape& other) {
  return std::ranges::equal(one, other, [](std::int64_t a, std::int64_t b) { return a < 0 || b < 0 || a == b; });
}

const Port* find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? nullptr : &*found;
}

std::string names_of(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", port.name);
  return text;
}

}  // namespace lobula::serve
