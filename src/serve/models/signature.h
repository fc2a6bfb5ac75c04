// What a model takes and gives, as clients see it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lobula/tensor.h"

namespace lobula::serve {

/// The type of a tensor on the wire. Nothing stands for BYTES: each element is its length in four bytes, then itself.
using Element = std::optional<DataType>;
constexpr Element kBytes;

/// The protocol's name, such as "FP32".
std::string_view name_of(Element type);
/// Throws for a type that no model has.
Element parse_element(std::string_view name);

struct Port {
  enum class Format : std::uint8_t { None, Nhwc, Nchw };

  std::string name;
  Element type;
  Shape dims;                    ///< Without the batch axis. -1 is any size.
  std::optional<Shape> reshape;  ///< What the network has in place of `dims`.
  Format format = Format::None;
  std::string label_file;
  std::vector<std::string> labels;
};

struct Signature {
  int max_batch = 0;  ///< 0 if the tensors have no batch axis.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool pictures = false;  ///< Picture files go in, and JSON comes out.

  /// With -1 for the batch axis.
  Shape full_shape(const Port& port) const;
  /// A client's shape as the network has it, and the other way.
  Shape to_network(const Port& port, const Shape& shape) const;
  Shape to_client(const Port& port, const Shape& shape) const;
};

constexpr std::string_view kPictureInput = "image";
constexpr std::string_view kPictureOutput = "results";
Signature picture_signature(int max_batch);

/// Whether one tensor could have both shapes.
bool agree(const Shape& one, const Shape& other);
/// Null if there is none.
const Port* find_port(const std::vector<Port>& ports, std::string_view name);
/// Such as "'boxes', 'scores'".
std::string names_of(const std::vector<Port>& ports);

}  // namespace lobula::serve
