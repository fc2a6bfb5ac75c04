#pragma once

#include <filesystem>
#include <functional>

#include "graph/network.h"

namespace lobula {

/// Hears of each file of external data before it is read, by its path from the model's folder.
using NeedsFile = std::function<void(const std::string& location)>;

/// Checks the file's structure and its weights; instantiate() judges the operators. Weights keep their types, but
/// bfloat16 becomes Float32. Throws ModelError naming the file.
Network read_onnx(const std::filesystem::path& path, const NeedsFile& needs_file = {});

/// A file of one TensorProto, as in ONNX's test data.
Tensor read_onnx_tensor(const std::filesystem::path& path);

}  // namespace lobula
