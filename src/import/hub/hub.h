#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "lobula/progress.h"

namespace lobula::hub {

struct CachedModel {
  std::filesystem::path path;
  /// Brings a file that the model refers to, given its path from the model's folder.
  std::function<void(const std::string& location)> fetch_beside;
};

/// Brings "OWNER/REPO[/FILE]" into the cache. What is there already needs no network.
CachedModel fetch_model(const std::string& name, const Progress& progress);

}  // namespace lobula::hub
