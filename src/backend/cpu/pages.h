#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace lobula::cpu {

/// Zeroed memory straight from the system, in huge pages where it has them. It costs nothing until it is touched.
/// Routines may read past its end.
class Pages {
 public:
  /// Throws DeviceError if there is no room.
  explicit Pages(std::size_t bytes);

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(void* mapping) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::span<std::byte> bytes_;
};

/// Holds a plan's constants one after another, in the order in which a run reads them.
class ConstantStore {
 public:
  /// Zeros, starting at a cache line. Routines may read past their end.
  std::span<std::byte> allocate(std::size_t bytes);

 private:
  std::vector<Pages> chunks_;
  std::span<std::byte> free_;
};

}  // namespace lobula::cpu
