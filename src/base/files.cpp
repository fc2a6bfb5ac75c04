#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <system_error>

#include "base/fail.h"

namespace lobula {

std::string read_file(const std::filesystem::path& path, std::int64_t max_bytes) {
  std::error_code error;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(path, error));
  if (error == std::errc::not_supported) fail<FileError>("{}: is a pipe or a device; save it as a file", path.string());
  if (error) fail<FileError>("{}: {}; check the path", path.string(), error.message());
  if (size > max_bytes) fail<FileError>("{}: its {} bytes are over the limit of {}", path.string(), size, max_bytes);
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), size))
    fail<FileError>("{}: cannot be read: {}", path.string(), std::generic_category().message(errno));
  return bytes;
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;  // open() reports the same cause.
  // Renaming would put a plain file in the device's place. /dev/stdout may be a link to a plain file.
  if (is_other(status(path_, ignored)) || path_.parent_path() == "/dev" || path_.parent_path() == "/dev/fd") {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  } else {
    aside_ = path_.parent_path() / fmt::format(".lobula-{:08x}.part", std::random_device{}());
    std::filesystem::create_directories(path_.parent_path(), ignored);
    descriptor_ = ::open(aside_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) fail_to_write();
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (!aside_.empty()) ::unlink(aside_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  if (aside_.empty()) return;
  if (::fsync(descriptor_) != 0 || ::rename(aside_.c_str(), path_.c_str()) != 0) fail_to_write();
  aside_.clear();
}

void AtomicFile::fail_to_write() const {
  const std::string cause = std::generic_category().message(errno);
  fail<FileError>("{}: cannot be written: {}; check the folder's permissions and free space", path_.string(), cause);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path cache_directory() {
  if (const std::string own = environment("LOBULA_CACHE"); !own.empty()) return own;
  if (const std::string xdg = environment("XDG_CACHE_HOME"); !xdg.empty()) return xdg + "/lobula";
  return environment("HOME") + "/.cache/lobula";
}

}  // namespace lobula
