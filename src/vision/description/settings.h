// Lobula's own keys, which are the same in a model's metadata and in a YAML description.
#pragma once

#include <span>

#include "vision/description/metadata.h"
#include "vision/description/python_literal.h"

namespace lobula {

struct Setting {
  std::string_view name;
  /// Throws ModelError saying what was expected.
  void (*read)(const PythonLiteral& value, Metadata& metadata);
};

std::span<const Setting> settings();

// Readers that Ultralytics' keys share with the settings.
void read_label_list(const PythonLiteral& value, Metadata& metadata);
void read_stride(const PythonLiteral& value, Metadata& metadata);
void read_keypoint_shape(const PythonLiteral& value, Metadata& metadata);
/// [height, width], or one number for both.
void read_height_and_width(const PythonLiteral& value, Metadata& metadata);

}  // namespace lobula
