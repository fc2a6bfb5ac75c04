// NVIDIA's JPEG decoder, loaded with dlopen().
#pragma once

#include "backend/cuda/runtime/device.h"

namespace lobula::cuda {

/// For many threads. It holds as many decoding states and streams as have ever been used at once.
class Nvjpeg {
 public:
  /// Throws DeviceError, with the fix, if the library is missing.
  explicit Nvjpeg(const Device& device);

  /// Writes rows of red, green and blue, and waits for that. False if nvJPEG does not take the file, or finds another
  /// size in it.
  bool decode(std::span<const std::byte> file, int width, int height, Address pixels);

 private:
  struct Functions;
  struct Worker {
    Owned stream;
    Owned state;
  };

  static const Functions& functions();
  Worker take_worker();

  const Device& device_;
  Owned library_;
  std::mutex mutex_;
  std::vector<Worker> idle_;
};

}  // namespace lobula::cuda
