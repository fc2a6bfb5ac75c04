#include "serve/models/request.h"

#include <cstring>

#include "serve/limits.h"
#include "serve/shared.h"

namespace lobula::serve {
namespace {

template <class Parse>
auto read_parameter(const Parameters& parameters, std::string_view name, std::string_view kind, Parse parse) {
  const auto found = parameters.find(name);
  const auto value = found == parameters.end() ? std::nullopt : parse(found->second);
  if (found != parameters.end() && !value) reject("'{}' takes {}, not '{:.40}'", name, kind, found->second);
  return value;
}

}  // namespace

void Payload::hold(std::string content) {
  const auto held = std::make_shared<const std::string>(std::move(content));
  bytes = as_bytes(*held);
  owner = held;
}

void Payload::hold(const Tensor& tensor) {
  bytes = tensor.bytes();
  owner = std::make_shared<const Tensor>(tensor);
}

void Payload::fetch() {
  if (!place) return;
  std::string content(place->size, '\0');
  place->read(std::as_writable_bytes(std::span(content)));
  hold(std::move(content));
  place.reset();
}

std::vector<std::string_view> Payload::strings() const {
  const std::size_t count = count_elements(*this);
  std::vector<std::string_view> elements;
  std::string_view rest = as_text(bytes);
  for (std::uint32_t size = 0; elements.size() < count && rest.size() >= sizeof size;) {
    std::memcpy(&size, rest.data(), sizeof size);
    if (size > rest.size() - sizeof size) break;
    elements.push_back(rest.substr(sizeof size, size));
    rest.remove_prefix(sizeof size + size);
  }
  if (elements.size() != count || !rest.empty())
    reject("'{}' of shape {} must hold {} strings, each after its length in four bytes", name, list_text(shape), count);
  return elements;
}

void append_string(std::string& elements, std::string_view text) {
  const auto size = static_cast<std::uint32_t>(text.size());
  elements.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

std::int64_t count_elements(const Payload& tensor) {
  if (std::ssize(tensor.shape) > limits::kTensorAxes)
    reject("'{}' is over the limit of {} axes", tensor.name, limits::kTensorAxes);
  try {
    return element_count(tensor.shape);
  } catch (const Error& error) {
    reject("'{}': {}", tensor.name, error.what());
  }
}

std::optional<std::int64_t> count_parameter(const Parameters& parameters, std::string_view name) {
  return read_parameter(parameters, name, "a whole number from 0 up", [](std::string_view text) {
    const auto number = parse_number<std::int64_t>(text);
    return number.value_or(0) < 0 ? std::nullopt : number;
  });
}

std::optional<float> real_parameter(const Parameters& parameters, std::string_view name) {
  return read_parameter(parameters, name, "a number", parse_number<float>);
}

std::optional<bool> bool_parameter(const Parameters& parameters, std::string_view name) {
  return read_parameter(parameters, name, "true or false", parse_bool);
}

}  // namespace lobula::serve
