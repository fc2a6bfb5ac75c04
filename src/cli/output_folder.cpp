#include "output_folder.h"

#include <fmt/core.h>

#include "lobula/error.h"

namespace lobula::cli {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(path, error);
  return error ? path : real;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, const std::vector<fs::path>& inputs) : folder_(std::move(folder)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error)
    throw FileError(
        fmt::format("{}: the folder cannot be made: {}; give another --out", folder_.string(), error.message()));
  for (const fs::path& input : inputs) taken_.insert(resolved(input));
}

fs::path OutputFolder::claim(const fs::path& name) {
  while (true) {
    const int number = ++last_number_[name];
    const fs::path numbered = fmt::format("{}-{}{}", name.stem().string(), number, name.extension().string());
    fs::path path = folder_ / (number == 1 ? name : numbered);
    if (taken_.insert(resolved(path)).second) return path;
  }
}

}  // namespace lobula::cli
