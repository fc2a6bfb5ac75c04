#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace lobula::cuda {

/// NVIDIA's run-time compiler, with the files of kernels/ as its headers. Thread-safe.
class Nvrtc {
 public:
  /// $LOBULA_NVRTC if that is set. Otherwise, of the system's, the CUDA toolkit's, conda's and pip's, the first that
  /// the driver can serve and that knows the architecture, or else the one that comes closest. 0 takes the first.
  /// Throws DeviceError, with the fix, if there is none.
  static const Nvrtc& get(int architecture = 0);
  /// Null if the file is not an NVRTC.
  static std::unique_ptr<Nvrtc> open(const std::string& path);

  const std::string& path() const { return path_; }
  std::string version() const;

  /// The architecture itself if this NVRTC knows it, else the newest older one whose PTX runs there, else 0.
  int closest_to(int architecture) const;
  /// "" if this NVRTC knows the architecture. Otherwise says so, and which release does.
  std::string problem_with(int architecture) const;
  /// Throws that problem as a DeviceError.
  void require(int architecture) const;

  /// What the driver loads on a GPU of an architecture such as 90: a cubin, or PTX if this NVRTC is too old for that.
  std::string compile(const std::string& source, int architecture) const;
  /// A hash of everything that compile()'s result depends on.
  std::string key(const std::string& source, int architecture) const;

 private:
  Nvrtc() = default;
  bool makes_cubin(int architecture) const;
  std::vector<std::string> options_for(int architecture) const;

  void* library_ = nullptr;
  std::string path_;
  int major_ = 0;
  int minor_ = 0;
  std::vector<int> architectures_;
  mutable std::once_flag read_ahead_;
};

/// A hash of a kernel's source and of the headers that it may include. It needs no NVRTC.
std::string source_key(const std::string& source);

/// The release of NVRTC to install for an architecture, under a driver of that major version (0 for any), and how.
std::string nvrtc_advice(int architecture, int driver_major);

}  // namespace lobula::cuda
