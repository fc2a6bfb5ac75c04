#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <vector>

namespace lobula::cli {

/// Hands out paths in a folder, such that no output overwrites an input or another output of this run.
class OutputFolder {
 public:
  /// Makes the folder, or throws FileError.
  OutputFolder(std::filesystem::path folder, const std::vector<std::filesystem::path>& inputs);

  /// folder/name, or else the first that is free of stem-2.ext, stem-3.ext, ...
  std::filesystem::path claim(const std::filesystem::path& name);

 private:
  std::filesystem::path folder_;
  std::set<std::filesystem::path> taken_;  ///< With links resolved.
  std::map<std::filesystem::path, int> last_number_;
};

}  // namespace lobula::cli
