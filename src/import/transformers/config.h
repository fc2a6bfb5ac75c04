#pragma once

#include <filesystem>

#include "import/transformers/detr.h"

namespace lobula::transformers {

/// Reads config.json. Throws ModelError, naming the file and the setting, for any model that cannot be built.
DetrConfig read_config(const std::filesystem::path& path);

}  // namespace lobula::transformers
