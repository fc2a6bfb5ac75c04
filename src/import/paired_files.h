// Darknet and Caffe keep a model in two files: a text of layers, and the weights.
#pragma once

#include <optional>

#include "import/import.h"
#include "import/onnx/reader.h"

namespace lobula {

/// Reads the model that the file is either half of. Nothing if its content is neither.
std::optional<Network> read_paired_files(const std::filesystem::path& path, const ModelOptions& options,
                                         Weights weights, const NeedsFile& needs_file);

}  // namespace lobula
