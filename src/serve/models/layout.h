// Where models lie in a repository.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "serve/models/settings.h"

namespace lobula::serve {

/// A model's folder, or a bare model file.
struct Location {
  std::filesystem::path path;
  std::string conflict;  ///< If another has the same name, what to do about it.
};

/// Models by name. A name is only ever looked up here, and never made into a path. Throws if a folder cannot be read.
std::map<std::string, Location> scan(const std::vector<std::filesystem::path>& repositories);

/// Empty if the model has none.
std::filesystem::path config_file(const Location& location, const std::string& config_name);

/// The folder, or bare file, of each version that the settings choose. Throws if there is none.
std::map<std::int64_t, std::filesystem::path> choose_versions(const Location& location, const Settings& settings);

/// The file to open, of what choose_versions() gave.
std::filesystem::path model_file(const std::filesystem::path& version, const Settings& settings);

/// Text that changes when a file does: at any depth, or only in the folder itself. A bare file's namesakes count too.
std::string fingerprint(const std::filesystem::path& path, bool deep);

}  // namespace lobula::serve
