#include "backend/cuda/runtime/nvrtc.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/cuda/custom.h"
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

std::vector<int> architectures_of(void* library, int major, int minor) {
  const auto get_count = find_function<int(int*)>(library, "nvrtcGetNumSupportedArchs");
  if (int count = 0; get_count != nullptr && get_count(&count) == 0) {
    std::vector<int> architectures(count);
    find_function<int(int*)>(library, "nvrtcGetSupportedArchs")(architectures.data());
    return architectures;
  }
  // Releases before 11.2 cannot be asked.
  std::vector<int> architectures{50, 52, 53, 60, 61, 62, 70, 72, 75};
  if (major == 11) architectures.push_back(80);
  if (major == 11 && minor == 1) architectures.push_back(86);
  return architectures;
}

/// After a boot, compiling would fetch the library's 100 MB from the disk by one page fault after another.
void read_ahead(const std::string& path) {
  constexpr off_t kPiece = 128 << 10;  // Linux may cut a longer request short.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const off_t size = ::lseek(file, 0, SEEK_END);
  for (off_t offset = 0; offset < size; offset += kPiece) ::posix_fadvise(file, offset, kPiece, POSIX_FADV_WILLNEED);
  ::close(file);
}

}  // namespace

std::string source_key(const std::string& source) {
  static const std::string headers = [] {
    std::string text;
    for (const EmbeddedFile& file : kernel_files()) text.append(file.name).append(file.content);
    return content_hash(text);
  }();
  return content_hash(headers + source);
}

std::string nvrtc_advice(int architecture, int driver_major) {
  if (driver_major == 10) return "CUDA 10.2's NVRTC, which JetPack 4 installs with `apt install cuda-nvrtc-10-2`";
  if (driver_major == 11 && architecture <= 90) return "NVRTC 11.8 (`pip install nvidia-cuda-nvrtc-cu11`)";
  if (architecture == 110 || architecture > 121) return "the newest NVRTC (`pip install -U nvidia-cuda-nvrtc`)";
  return "NVRTC 12.9 (`pip install -U nvidia-cuda-nvrtc-cu12`)";
}

const Nvrtc& Nvrtc::get(int architecture) {
  static const std::string given = environment("LOBULA_NVRTC");
  static const std::vector<std::string> places =
      given.empty() ? library_places("libnvrtc", {"13", "12", "11.2", "10.2"}) : std::vector{given};
  static std::map<std::string, std::unique_ptr<Nvrtc>> opened;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  // A driver runs what any NVRTC of its own major version, or an older one, has compiled.
  const int newest = driver_version() / 1000;
  const Nvrtc* best = nullptr;
  std::string too_new;
  for (const std::string& place : places) {
    if (!opened.contains(place)) opened[place] = open(place);
    const Nvrtc* nvrtc = opened[place].get();
    if (nvrtc == nullptr) continue;
    if (given.empty() && newest != 0 && nvrtc->major_ > newest) {
      too_new = fmt::format(" that this driver (CUDA {}) can serve; {} is too new", newest, nvrtc->path_);
      continue;
    }
    if (best == nullptr || nvrtc->closest_to(architecture) > best->closest_to(architecture)) best = nvrtc;
    if (best->closest_to(architecture) == architecture) break;
  }
  if (best != nullptr) return *best;
  if (!given.empty())
    fail<DeviceError>("LOBULA_NVRTC is {}, which does not load as NVRTC. Set it to a libnvrtc.so, or unset it", given);
  fail<DeviceError>(
      "no NVRTC, the compiler of the GPU's kernels, was found{}. Install {} or the CUDA toolkit, set LOBULA_NVRTC to a "
      "libnvrtc.so, or use --device cpu",
      too_new, nvrtc_advice(architecture, newest));
}

std::unique_ptr<Nvrtc> Nvrtc::open(const std::string& path) {
  std::unique_ptr<Nvrtc> nvrtc(new Nvrtc);
  void* library = nvrtc->library_ = dlopen(path.c_str(), RTLD_NOW);
  const auto get_version = library != nullptr ? find_function<int(int*, int*)>(library, "nvrtcVersion") : nullptr;
  if (get_version == nullptr || get_version(&nvrtc->major_, &nvrtc->minor_) != 0) return nullptr;
  link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, &loaded);
  nvrtc->path_ = loaded->l_name;
  nvrtc->architectures_ = architectures_of(library, nvrtc->major_, nvrtc->minor_);
  // NVRTC opens this companion by its bare name, which in pip's folders succeeds only if it is loaded already.
  const std::string builtins = "libnvrtc-builtins.so." + nvrtc->version();
  dlopen(std::filesystem::path(nvrtc->path_).replace_filename(builtins).c_str(), RTLD_NOW);
  return nvrtc;
}

std::string Nvrtc::version() const { return fmt::format("{}.{}", major_, minor_); }

int Nvrtc::closest_to(int architecture) const {
  constexpr int kHopper = 90;  // Its own instructions run on no later GPU.
  int closest = 0;
  for (const int known : architectures_) {
    if (known == kHopper && (architecture != kHopper || major_ < 12)) continue;
    if (known <= architecture) closest = std::max(closest, known);
  }
  return closest;
}

std::string Nvrtc::problem_with(int architecture) const {
  if (closest_to(architecture) == architecture) return "";
  const bool is_forced = !environment("LOBULA_NVRTC").empty();
  return fmt::format("NVRTC {} ({}) cannot compile for sm_{}. Install {}{}", version(), path_, architecture,
                     nvrtc_advice(architecture, driver_version() / 1000),
                     is_forced ? ", and set LOBULA_NVRTC to it or unset that" : "");
}

void Nvrtc::require(int architecture) const {
  if (const std::string problem = problem_with(architecture); !problem.empty()) throw DeviceError(problem);
}

bool Nvrtc::makes_cubin(int architecture) const {
  return closest_to(architecture) == architecture && dlsym(library_, "nvrtcGetCUBIN") != nullptr;
}

std::vector<std::string> Nvrtc::options_for(int architecture) const {
  // JetPack 4's GPUs get NVRTC 10.2's language from every release, so that any machine shows what they would refuse.
  const bool is_old_jetson = architecture == 53 || architecture == 62 || architecture == 72;
  const std::string standard = major_ >= 11 && !is_old_jetson ? "-std=c++17" : "-std=c++14";
  if (!makes_cubin(architecture)) return {fmt::format("-arch=compute_{}", closest_to(architecture)), standard};
  // Hopper's warp-group products exist only in its own variant of the architecture.
  return {fmt::format("-arch=sm_{}{}", architecture, architecture == 90 ? "a" : ""), standard};
}

std::string Nvrtc::key(const std::string& source, int architecture) const {
  std::string text = version();
  for (const std::string& option : options_for(architecture)) text += option;
  return content_hash(text + source_key(source));
}

std::string Nvrtc::compile(const std::string& source, int architecture) const {
  if (closest_to(architecture) == 0) require(architecture);
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const EmbeddedFile& file : kernel_files()) {
    names.push_back(file.name.data());
    contents.push_back(file.content.data());
  }
  std::vector<std::string> options = options_for(architecture);
  // These two change only the time: fewer built-in declarations to parse, and no second cache behind our own.
  if (std::pair(major_, minor_) >= std::pair(12, 4) && !is_custom_source(source)) options.emplace_back("--minimal");
  if (std::pair(major_, minor_) >= std::pair(12, 9)) options.emplace_back("--no-cache");
  std::call_once(read_ahead_, read_ahead, path_);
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
  if (status != 0 && is_custom_source(source))
    fail<ModelError>("the CUDA source of a registered operator does not compile:\n{}", log.c_str());
  // Serialised warp-group products are right, but several times slower. Only a want of registers is no fault of the
  // source: that is one tiling's bad luck with one compiler, which the tuner sees.
  const auto says = [&](std::string_view words) { return log.find(words) != std::string::npos; };
  if (status != 0 || (says("instructions are serialized") && !says("insufficient register")))
    fail<DeviceError>("NVRTC {} failed on one of Lobula's kernels; please report this:\n{}\n{}", version(), log.c_str(),
                      source);
  return fetch(makes_cubin(architecture) ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
}

}  // namespace lobula::cuda
