#include "stream/outputs/archive.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "stream/common.h"
#include "stream/outputs/movie.h"

namespace lobula::stream {

namespace fs = std::filesystem;

Archive::Archive(fs::path folder, std::string prefix, std::uintmax_t quota)
    : folder_(std::move(folder)), prefix_(std::move(prefix)), quota_(quota) {
  if (prefix_.find('/') != std::string::npos)
    throw InputError(fmt::format("the prefix '{}' starts a file's name, so it cannot hold a '/'", prefix_));
  prepare_movie(folder_ / (prefix_ + "YYYYMMDD_HHMMSS_N.mp4"));
}

bool Archive::is_own(const std::string& name) const {
  return name.starts_with(prefix_) && g_regex_match_simple(R"(^([\w-]+_)?\d{8}_\d{6}_\d+\.mp4$)",
                                                           name.c_str() + prefix_.size(), G_REGEX_RAW, {}) != 0;
}

std::string Archive::reserve(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  std::string name;
  for (std::error_code unreadable; name.empty() || exists(folder_ / name, unreadable);)
    name = fmt::format("{}{}{}_{}.mp4", prefix_, label, local_time(unix_seconds(), "%Y%m%d_%H%M%S"), ++count_);
  reserved_.insert(name);
  return name;
}

void Archive::release(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::tuple<fs::file_time_type, std::string, std::uintmax_t>> files;
  std::uintmax_t total = 0;
  std::error_code error;  // Others may delete files meanwhile.
  for (fs::directory_iterator entry(folder_, error), end; quota_ > 0 && entry != end; entry.increment(error)) {
    const std::string found = entry->path().filename();
    const std::uintmax_t bytes = entry->file_size(error);
    if (error || !is_own(found)) continue;
    total += bytes;
    if (!reserved_.contains(found)) files.emplace_back(entry->last_write_time(error), found, bytes);
  }
  std::ranges::sort(files);
  for (const auto& [written, oldest, bytes] : files)
    if (total > quota_ && remove(folder_ / oldest, error)) total -= bytes;
  reserved_.erase(name);
}

}  // namespace lobula::stream
