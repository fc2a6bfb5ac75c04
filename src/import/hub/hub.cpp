#include "import/hub/hub.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/files.h"
#include "base/limits.h"
#include "import/hub/repository.h"
#include "import/transformers/config.h"
#include "import/transformers/folder.h"

namespace lobula::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kListedFiles = 30;

std::string listing(const std::string& prefix, const std::vector<std::string>& files) {
  std::string text;
  for (std::size_t i = 0; i < std::min(files.size(), kListedFiles); ++i) text += "\n  " + prefix + files[i];
  return files.size() > kListedFiles ? fmt::format("{}\n  and {} more", text, files.size() - kListedFiles) : text;
}

/// The only ONNX file, else the weights of a transformers model that can be built.
std::string choose_file(const Repository& repository, const std::string& name) {
  const std::vector<std::string> files = repository.list_files();
  std::vector<std::string> onnx;
  for (const std::string& file : files)
    if (file.ends_with(".onnx")) onnx.push_back(file);
  if (onnx.size() == 1) return onnx.front();

  const auto has = [&](const char* file) { return std::ranges::find(files, file) != files.end(); };
  if (has(transformers::kConfigFile) && has(transformers::kWeightsFile)) {
    try {
      transformers::read_config(repository.fetch(transformers::kConfigFile));
      return transformers::kWeightsFile;
    } catch (const ModelError& error) {
      if (onnx.empty()) fail<ModelError>("hf:{} has no ONNX file, and cannot be built from {}", name, error.what());
    }
  }
  if (!onnx.empty())
    fail<ModelError>("hf:{} has {} ONNX files; name one:{}", name, onnx.size(), listing("hf:" + name + "/", onnx));
  fail<ModelError>("hf:{} has no ONNX file, nor {} with {}; export the model to ONNX. Its files are:{}", name,
                   transformers::kConfigFile, transformers::kWeightsFile, listing("", files));
}

CachedModel fetch_file(const Repository& repository, const std::string& file) {
  const auto fetch_beside = [repository, folder = fs::path(file).parent_path()](const std::string& location) {
    return repository.fetch((folder / location).lexically_normal());
  };
  if (transformers::is_model_file(file)) {
    transformers::read_config(fetch_beside(transformers::kConfigFile));  // Refuses before the long download.
    return {fetch_beside(transformers::kWeightsFile), fetch_beside};
  }
  return {repository.fetch(file), fetch_beside};
}

}  // namespace

CachedModel fetch_model(const std::string& name, const Progress& progress) {
  const std::size_t slash = name.find('/', name.find('/') + 1);
  const std::string repository_name = name.substr(0, slash);
  const Repository repository(repository_name, progress);
  if (slash != std::string::npos && slash + 1 < name.size()) return fetch_file(repository, name.substr(slash + 1));

  const fs::path choice = repository.cache() / "default";
  if (std::error_code absent; fs::exists(choice, absent))
    return fetch_file(repository, read_file(choice, limits::kJsonBytes));
  const std::string file = choose_file(repository, repository_name);
  CachedModel model = fetch_file(repository, file);
  write_file(choice, file);
  return model;
}

}  // namespace lobula::hub
