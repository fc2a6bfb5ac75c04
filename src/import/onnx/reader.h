#pragma once

#include <filesystem>

#include "graph/network.h"

namespace lobula {

/// Checks the file's structure and its weights; instantiate() judges the operators. Weights keep their types, but
/// bfloat16 becomes Float32. Throws ModelError naming the file.
Network read_onnx(const std::filesystem::path& path);

/// A file of one TensorProto, as in ONNX's test data.
Tensor read_onnx_tensor(const std::filesystem::path& path);

}  // namespace lobula
