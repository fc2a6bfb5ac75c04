#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lobula/progress.h"

namespace lobula::hub {

/// The main branch of a model repository on Hugging Face, with a cache of its files. Failures throw FileError.
class Repository {
 public:
  /// `name` is "OWNER/REPO".
  Repository(std::string name, Progress progress);

  /// Where this repository's files are cached.
  const std::filesystem::path& cache() const { return cache_; }

  /// Asks the server for the path of every file.
  std::vector<std::string> list_files() const;

  /// Downloads the file unless it is cached, and returns where it lies. Folders are as in the repository.
  std::filesystem::path fetch(const std::string& file) const;

 private:
  std::string name_;
  Progress progress_;
  std::filesystem::path cache_;
};

}  // namespace lobula::hub
