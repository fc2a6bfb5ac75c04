#include "backend/cuda/runtime/nvrtc.h"

#include <glob.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <sstream>
#include <vector>

#include "backend/cuda/runtime/driver.h"
#include "base/embedded.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/hash.h"

namespace lobula {
std::span<const EmbeddedFile> kernel_files();
}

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

std::vector<std::string> places_to_try() {
  std::vector<std::string> places{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};
  const auto add = [&](const std::string& prefix, const char* folder) {
    if (!prefix.starts_with('/')) return;
    for (std::string& file : files_matching(prefix + folder + "/libnvrtc.so.*")) places.push_back(std::move(file));
  };
  for (const std::string& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda*"), std::string("/opt/cuda")})
    add(toolkit, "/lib64");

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

std::vector<std::string> options_for(int architecture) {
  // Hopper's warp-group products exist only in its own variant of the architecture.
  return {fmt::format("-arch=sm_{}{}", architecture, architecture == 90 ? "a" : ""), "-std=c++17"};
}

}  // namespace

const Nvrtc& Nvrtc::get() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

Nvrtc::Nvrtc() {
  std::string headers;
  for (const EmbeddedFile& file : kernel_files()) headers.append(file.name).append(file.content);
  headers_hash_ = content_hash(headers);

  if (const std::string given = environment("LOBULA_NVRTC"); !given.empty()) {
    if (try_to_load(given)) return;
    fail<DeviceError>("LOBULA_NVRTC is {}, which does not load as NVRTC. Set it to a libnvrtc.so, or unset it", given);
  }
  // A driver runs what any NVRTC of its own major version, or an older one, has compiled.
  const int newest = driver_version() / 1000;
  std::string too_new;
  for (const std::string& place : places_to_try()) {
    if (!try_to_load(place)) continue;
    if (newest == 0 || major_ <= newest) return;
    too_new = fmt::format(" that this driver (CUDA {}) can serve; {} is too new", newest, path_);
  }
  fail<DeviceError>(
      "no NVRTC, the compiler of the GPU's kernels, was found{}. Install it with `pip install {}` or the CUDA toolkit, "
      "set LOBULA_NVRTC to a libnvrtc.so, or use --device cpu",
      too_new, newest == 11 ? "nvidia-cuda-nvrtc-cu11" : "nvidia-cuda-nvrtc-cu12");
}

bool Nvrtc::try_to_load(const std::string& path) {
  library_ = dlopen(path.c_str(), RTLD_NOW);
  const auto get_version = library_ != nullptr ? find_function<int(int*, int*)>(library_, "nvrtcVersion") : nullptr;
  if (get_version == nullptr || get_version(&major_, &minor_) != 0) return false;
  link_map* loaded = nullptr;
  dlinfo(library_, RTLD_DI_LINKMAP, &loaded);
  path_ = loaded->l_name;
  // NVRTC opens this companion by its bare name, which in pip's folders succeeds only if it is loaded already.
  dlopen(std::filesystem::path(path_).replace_filename("libnvrtc-builtins.so." + version()).c_str(), RTLD_NOW);
  return true;
}

std::string Nvrtc::version() const { return fmt::format("{}.{}", major_, minor_); }

std::string Nvrtc::key(const std::string& source, int architecture) const {
  std::string text = version() + headers_hash_;
  for (const std::string& option : options_for(architecture)) text += option;
  return content_hash(text + source);
}

std::string Nvrtc::compile(const std::string& source, int architecture) const {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const EmbeddedFile& file : kernel_files()) {
    names.push_back(file.name.data());
    contents.push_back(file.content.data());
  }
  const std::vector<std::string> options = options_for(architecture);
  std::vector<const char*> flags(options.size());
  std::ranges::transform(options, flags.begin(), &std::string::c_str);

  Handle program = nullptr;
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program,
                                                        find_function<int(Handle*)>(library_, "nvrtcDestroyProgram"));
  int status = find_function<int(Handle*, const char*, const char*, int, const char**, const char**)>(
      library_, "nvrtcCreateProgram")(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                      contents.data(), names.data());
  if (status == 0)
    status = find_function<int(Handle, int, const char**)>(library_, "nvrtcCompileProgram")(
        program, static_cast<int>(flags.size()), flags.data());
  const auto fetch = [&](const std::string& getter) {
    std::size_t size = 0;
    find_function<int(Handle, std::size_t*)>(library_, (getter + "Size").c_str())(program, &size);
    std::string bytes(size, '\0');
    find_function<int(Handle, char*)>(library_, getter.c_str())(program, bytes.data());
    return bytes;
  };

  const std::string log = fetch("nvrtcGetProgramLog");
  constexpr int kInvalidOption = 5;
  if (status == kInvalidOption)
    fail<DeviceError>("NVRTC {} ({}) cannot compile for sm_{}. Install one that can, and set LOBULA_NVRTC to it",
                      version(), path_, architecture);
  // Serialised warp-group products are right, but several times slower.
  if (status != 0 || log.find("instructions are serialized") != std::string::npos)
    fail<DeviceError>("NVRTC {} failed on one of Lobula's kernels; please report this:\n{}\n{}", version(), log.c_str(),
                      source);
  return fetch("nvrtcGetCUBIN");
}

}  // namespace lobula::cuda
