// Shared memory that clients register, on the host or on a GPU.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lobula/memory.h"

namespace lobula::serve {

/// System memory is read and written through its descriptor: a mapping would crash the server if a client shrank it.
struct Region {
  Region() = default;
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  std::string name;
  std::size_t size = 0;
  std::optional<GpuMemory> gpu;
  std::string key;  ///< This and the next two are for system memory.
  std::size_t offset = 0;
  int descriptor = -1;
};

/// Some bytes of a region, which stays open while any request uses it.
struct Place {
  std::shared_ptr<const Region> region;
  std::size_t offset = 0;
  std::size_t size = 0;

  /// Throws if it has fewer bytes than the tensor needs.
  Place first(std::size_t bytes, std::string_view tensor) const;
  bool overlaps(const Place& other) const {
    return region == other.region && offset < other.offset + other.size && other.offset < offset + size;
  }
  void read(std::span<std::byte> to) const;
  void write(std::span<const std::byte> from) const;
};

/// Both kinds share one space of names.
class Regions {
 public:
  explicit Regions(bool allowed) : allowed_(allowed) {}

  void add_system(const std::string& name, const std::string& key, std::uint64_t offset, std::uint64_t size);
  void add_gpu(const std::string& name, std::span<const std::byte> handle, std::int64_t gpu, std::uint64_t size);
  /// In these two, an empty name stands for all.
  void remove(Memory kind, const std::string& name);
  std::vector<std::shared_ptr<const Region>> list(Memory kind, const std::string& name) const;

  Place place(const std::string& name, std::uint64_t offset, std::uint64_t size) const;

 private:
  void check_new(const std::string& name, std::uint64_t size) const;

  bool allowed_;
  std::mutex adding_;  ///< Held while a region opens, which must not hold up requests.
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Region>> regions_;
};

}  // namespace lobula::serve
