#include "serve/models/layout.h"

#include <algorithm>
#include <array>

#include "serve/shared.h"

namespace lobula::serve {
namespace {

namespace fs = std::filesystem;

/// Of two files, the earlier kind wins: a description names the model beside it, and an engine was built from it.
/// The last are there so that loading says what they are, unless `lobula trtexec` wrote them.
constexpr std::array kExtensions{".yaml", ".yml",    ".lobula", ".onnx", ".cfg", ".prototxt",
                                 ".plan", ".engine", ".trt",    ".etlt", ".uff", ".pt"};

std::size_t rank_of(const fs::path& file) {
  return std::ranges::find(kExtensions, lower_case(file.extension().string())) - kExtensions.begin();
}

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return is_directory(path, unreadable);
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return is_regular_file(path, unreadable);
}

/// In order, without what is hidden.
std::vector<fs::path> list(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  if (error) reject("{}: the folder cannot be read: {}", folder.string(), error.message());
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> model_files(const fs::path& folder) {
  std::vector<fs::path> files = list(folder);
  std::erase_if(files, [](const fs::path& file) { return rank_of(file) == kExtensions.size(); });
  std::ranges::stable_sort(files, {}, rank_of);
  return files;
}

std::string stamp(const fs::path& file) {
  std::error_code gone;
  return fmt::format("{} {} {}\n", weakly_canonical(file, gone).string(), file_size(file, gone),
                     last_write_time(file, gone).time_since_epoch().count());
}

std::string stamps(const fs::path& folder, int depth) {
  std::string text;
  for (const fs::path& path : list(folder)) {
    if (!is_folder(path)) text += stamp(path);
    if (is_folder(path) && depth > 0) text += path.filename().string() + '\n' + stamps(path, depth - 1);
  }
  return text;
}

}  // namespace

std::map<std::string, Location> scan(const std::vector<fs::path>& repositories) {
  std::map<std::string, Location> models;
  for (const fs::path& repository : repositories) {
    std::map<std::string, fs::path> files;
    for (const fs::path& file : model_files(repository))
      if (is_file(file)) files.emplace(file.stem().string(), file);
    std::vector<std::pair<std::string, fs::path>> found(files.begin(), files.end());
    for (const fs::path& path : list(repository))
      if (is_folder(path) && path.filename() != "lost+found") found.emplace_back(path.filename().string(), path);

    for (const auto& [name, path] : found)
      if (const auto [first, added] = models.emplace(valid_utf8(name), Location{path}); !added)
        first->second.conflict =
            fmt::format("{} and {} have the same name; rename one", first->second.path.string(), path.string());
  }
  return models;
}

fs::path config_file(const Location& location, const std::string& config_name) {
  fs::path named = location.path / "configs" / (config_name + ".pbtxt");
  if (!config_name.empty() && is_file(named)) return named;
  return is_file(location.path / "config.pbtxt") ? location.path / "config.pbtxt" : fs::path();
}

std::map<std::int64_t, fs::path> choose_versions(const Location& location, const Settings& settings) {
  std::map<std::int64_t, fs::path> versions;
  for (const fs::path& path : is_folder(location.path) ? list(location.path) : std::vector<fs::path>()) {
    const std::string name = path.filename().string();
    const std::int64_t number = parse_number<std::int64_t>(name).value_or(0);
    if (number > 0 && !name.starts_with('0') && is_folder(path)) versions[number] = path;
  }
  if (versions.empty()) versions[1] = location.path;

  for (const std::int64_t number : settings.versions)
    if (!versions.contains(number))
      reject("version_policy asks for version {0}, but there is no folder {1}/{0}", number, location.path.string());
  if (settings.versions.empty()) {
    while (versions.size() > settings.latest) versions.erase(versions.begin());
  } else {
    std::erase_if(versions, [&](const auto& entry) { return std::ranges::count(settings.versions, entry.first) == 0; });
  }
  return versions;
}

fs::path model_file(const fs::path& version, const Settings& settings) {
  if (!is_folder(version)) return version;
  if (!settings.file.empty()) return model_file(version / settings.file, {});
  std::vector<fs::path> files = model_files(version);
  if (files.empty() && is_file(version / "model.safetensors")) return version;
  if (files.empty())
    reject("{} holds no model; add a model.onnx, or a .lobula, .yaml, .cfg or .prototxt file", version.string());
  const auto usual = std::ranges::find(files, "model", &fs::path::stem);
  if (usual != files.end()) return model_file(*usual, {});      // model.onnx may be a folder, with its external data.
  if (files[0].filename() == "det1.prototxt") return files[0];  // MTCNN's first network finds the other two.
  const auto differs = [&](const fs::path& file) { return file.stem() != files[0].stem(); };
  if (const auto other = std::ranges::find_if(files, differs); other != files.end())
    reject("{} holds both {} and {}; call one model{}, or name it as default_model_filename", version.string(),
           files[0].filename().string(), other->filename().string(), other->extension().string());
  return files[0];
}

std::string fingerprint(const fs::path& path, bool deep) {
  constexpr int kDepth = 3;  // Links may form a loop.
  if (is_folder(path)) return stamps(path, deep ? kDepth : 0);
  std::string text;
  for (const fs::path& file : list(path.parent_path()))
    if (file.filename().string().starts_with(path.stem().string() + '.')) text += stamp(file);
  return text;
}

}  // namespace lobula::serve
