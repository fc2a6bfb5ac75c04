#pragma once

#include <string>

namespace lobula::cuda {

/// NVIDIA's run-time compiler, with the files of kernels/ as its headers. Thread-safe.
class Nvrtc {
 public:
  /// $LOBULA_NVRTC, else the first that the driver can serve among the system's, the CUDA toolkit's, conda's and pip's.
  /// Throws DeviceError, with the fix, if there is none.
  static const Nvrtc& get();

  const std::string& path() const { return path_; }
  std::string version() const;

  /// Returns a cubin for an architecture such as 90.
  std::string compile(const std::string& source, int architecture) const;
  /// A hash of everything that compile()'s result depends on.
  std::string key(const std::string& source, int architecture) const;

 private:
  Nvrtc();
  bool try_to_load(const std::string& path);

  void* library_ = nullptr;
  std::string path_;
  int major_ = 0;
  int minor_ = 0;
  std::string headers_hash_;
};

}  // namespace lobula::cuda
