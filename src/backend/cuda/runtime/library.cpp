#include "backend/cuda/runtime/library.h"

#include <glob.h>

#include <filesystem>
#include <span>
#include <sstream>

#include "base/files.h"

namespace lobula::cuda {
namespace {

/// In descending order, which puts newer versions first.
std::vector<std::string> files_matching(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), 0, nullptr, &found);
  const std::span paths(found.gl_pathv, found.gl_pathc);
  std::vector<std::string> files(paths.rbegin(), paths.rend());
  globfree(&found);
  return files;
}

}  // namespace

std::vector<std::string> library_places(const std::string& name, std::initializer_list<const char*> versions) {
  std::vector<std::string> places;
  for (const char* version : versions) places.push_back(name + ".so." + version);
  const auto add = [&](const std::string& prefix, const char* folder) {
    if (!prefix.starts_with('/')) return;
    for (std::string& file : files_matching(prefix + folder + "/" + name + ".so.*")) places.push_back(std::move(file));
  };
  for (const std::string& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda*"), std::string("/opt/cuda")})
    add(toolkit, "/lib64");

  // pip puts NVIDIA's libraries beside our Python package, whose environment need not be active.
  if (Dl_info self{}; dladdr(reinterpret_cast<void*>(&files_matching), &self) != 0 && self.dli_fname != nullptr)
    add(std::filesystem::path(self.dli_fname).parent_path().parent_path(), "/nvidia/*/lib");

  std::vector<std::string> pythons{environment("VIRTUAL_ENV"),
                                   environment("CONDA_PREFIX"),
                                   environment("HOME") + "/.local",
                                   environment("HOME") + "/.pyenv/versions/*",
                                   "/usr/local",
                                   "/usr"};
  std::istringstream commands(environment("PATH"));
  for (std::string folder; std::getline(commands, folder, ':');)
    pythons.push_back(std::filesystem::path(folder).parent_path());
  for (const std::string& prefix : pythons) {
    add(prefix, "/lib");
    add(prefix, "/lib*/python3*/*-packages/nvidia/*/lib");
  }
  return places;
}

}  // namespace lobula::cuda
