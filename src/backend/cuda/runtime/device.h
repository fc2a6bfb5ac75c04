#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "backend/cuda/kernel.h"
#include "backend/cuda/runtime/driver.h"
#include "lobula/progress.h"

namespace lobula::cuda {

struct GpuFacts {
  std::string name;
  std::size_t memory_bytes = 0;
  int architecture = 0;  ///< The chip's own. The target's may be older.
  Target target;
  bool reads_pageable_memory = false;
};

int gpu_count();
/// Throws DeviceError if there is no such GPU, or if it is older than `limit`, an architecture that the target is then
/// limited to. 0 is no limit.
GpuFacts facts_of(int gpu, int limit = 0);

/// A driver object that is destroyed with its last owner.
using Owned = std::shared_ptr<void>;

inline Address address_of(const Owned& memory) { return reinterpret_cast<Address>(memory.get()); }

/// One GPU, through its primary context, which other libraries in the process share. Thread-safe.
class Device {
 public:
  /// Lives until the process ends. Throws DeviceError if there is no such GPU. `limit` is as for facts_of().
  static Device& get(int gpu, int limit = 0);

  /// While one exists, this thread's driver calls go to the device.
  class Scope {
   public:
    explicit Scope(const Device& device) { driver().push_context(device.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  const GpuFacts& facts() const { return facts_; }

  Owned own(Handle handle, const Call<Handle>& destroy) const;
  Owned allocate(std::size_t bytes) const;
  /// Null if the driver cannot lock those pages, or has done so already.
  Owned lock(std::span<const std::byte> host_bytes) const;
  Owned new_stream() const;
  /// An event at the end of the work that is now queued on the stream.
  Owned mark(Handle stream) const;
  /// The address at which an integrated GPU reads host memory where it lies, if it can.
  std::optional<Address> address_in_place(std::span<const std::byte> bytes) const;
  /// The size of all that allocate() has returned, on any GPU, and that still has an owner.
  static std::size_t bytes_held();

  /// A function for each kernel. Those that some plan still holds are shared, and the rest are compiled in parallel.
  std::vector<Owned> functions_for(std::span<const Kernel> kernels, const Progress& progress);

 private:
  Device(int gpu, int limit);
  /// Null if the kernel has no stored code, or the driver rejects it. It stays out of functions_, where models that
  /// do not trust its file would find it.
  Owned load_stored(const Kernel& kernel) const;
  Owned load_function(const Kernel& kernel, const std::string& cubin) const;

  GpuFacts facts_;
  Handle context_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> functions_;  ///< By the hash of their source.
};

}  // namespace lobula::cuda
