#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "lobula/files.h"

namespace lobula {

/// Throws FileError if the file cannot be read or is longer than `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes);

/// A file written aside, then synced and renamed by commit(): readers see the old content or the new, never a part.
/// Missing folders are made. Without a commit, nothing is left behind. A device or a pipe is written in place.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path aside_;
  int descriptor_ = -1;
};

/// The variable's value, or "" if it is not set.
std::string environment(const char* name);

/// $LOBULA_CACHE, else lobula/ in $XDG_CACHE_HOME or ~/.cache. It may not exist yet.
std::filesystem::path cache_directory();

}  // namespace lobula
