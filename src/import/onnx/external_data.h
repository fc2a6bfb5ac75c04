// Weights that an ONNX model keeps in files beside it.
#pragma once

#include <filesystem>
#include <map>

#include "lobula/tensor.h"

namespace lobula {

/// `entries` has "location", and may have "offset" and "length". Throws ModelError if the location leaves the model's
/// folder, or the file does not hold the tensor.
Tensor read_external_data(const std::filesystem::path& model, const std::map<std::string, std::string>& entries,
                          DataType type, const Shape& shape);

}  // namespace lobula
