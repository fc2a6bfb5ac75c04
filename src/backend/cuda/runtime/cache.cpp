#include "backend/cuda/runtime/cache.h"

#include <mutex>

#include "backend/cuda/runtime/nvrtc.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "lobula/error.h"

namespace lobula::cuda {
namespace {

// An entry's file is its content's hash, then its content.
constexpr std::size_t kHashLength = 32;
constexpr std::int64_t kLargestEntry = 64 << 20;

}  // namespace

std::optional<std::string> read_cache(const std::string& entry) {
  try {
    const std::string file = read_file(cache_directory() / entry, kLargestEntry);
    const std::string content = file.substr(std::min(kHashLength, file.size()));
    if (file.starts_with(content_hash(content))) return content;
  } catch (const FileError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void write_cache(const std::string& entry, const std::string& content) {
  try {
    write_file(cache_directory() / entry, content_hash(content) + content);
  } catch (const FileError&) {
    return;
  }
}

std::vector<std::string> compile_kernels(const std::vector<std::string>& sources, int architecture,
                                         const Progress& progress) {
  if (sources.empty()) return {};  // A trusted engine file runs where there is no NVRTC.
  const Nvrtc& nvrtc = Nvrtc::get(architecture);
  const auto entry_of = [&](std::size_t i) { return "kernels/" + nvrtc.key(sources[i], architecture); };
  std::vector<std::string> cubins;
  std::vector<std::size_t> missing;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    cubins.push_back(read_cache(entry_of(i)).value_or(""));
    if (cubins.back().empty()) missing.push_back(i);
  }

  std::mutex reporting;
  std::size_t done = 0;
  in_parallel(missing.size(), [&](std::size_t job) {
    const std::size_t i = missing[missing.size() - 1 - job];  // A head's kernels come last, and take the longest.
    cubins[i] = nvrtc.compile(sources[i], architecture);
    write_cache(entry_of(i), cubins[i]);
    const std::scoped_lock lock(reporting);
    if (progress) progress("compiling kernels", ++done, missing.size());
  });
  return cubins;
}

}  // namespace lobula::cuda
