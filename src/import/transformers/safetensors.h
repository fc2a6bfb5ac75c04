#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lobula/tensor.h"

namespace lobula {

/// Every tensor of a .safetensors file, by name. BF16 becomes Float32. Throws ModelError naming the file.
std::map<std::string, Tensor> read_safetensors(const std::filesystem::path& path);

}  // namespace lobula
