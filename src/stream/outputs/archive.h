#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>

namespace lobula::stream {

/// A folder of videos with a quota. Only files with names of its own making count, or are ever deleted. Any thread may
/// use it.
class Archive {
 public:
  /// Makes the folder, and throws if it cannot be written. A quota of 0 is none.
  Archive(std::filesystem::path folder, std::string prefix, std::uintmax_t quota);

  const std::filesystem::path& folder() const { return folder_; }
  bool is_own(const std::string& name) const;

  /// PREFIX, `label`, the local time and a number, as in "door_20260131_235959_1.mp4". It is safe until release().
  std::string reserve(const std::string& label);
  /// Deletes the oldest files until the rest fit, but never this one.
  void release(const std::string& name);

 private:
  const std::filesystem::path folder_;
  const std::string prefix_;
  const std::uintmax_t quota_;
  std::mutex mutex_;
  std::set<std::string> reserved_;
  std::int64_t count_ = 0;
};

}  // namespace lobula::stream
