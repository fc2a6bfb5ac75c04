#pragma once

#include <filesystem>

#include "graph/network.h"

namespace lobula::transformers {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "model.safetensors";

/// Whether the path ends in one of those two names.
bool is_model_file(const std::filesystem::path& path);

/// Reads a model as transformers' save_pretrained() leaves it, given the folder or either file in it.
Network read_folder(const std::filesystem::path& path);

}  // namespace lobula::transformers
