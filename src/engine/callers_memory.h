#pragma once

#include <set>

#include "backend/backend.h"
#include "lobula/machine.h"
#include "lobula/picture.h"

namespace lobula {

/// Checks the memory that one call was given, and orders the call among the caller's streams.
class CallersMemory {
 public:
  explicit CallersMemory(const DeviceInfo& device) : device_(device) {}

  /// Each throws InputError for what is unsound, or out of the device's reach.
  void add(const PictureView& picture);
  /// Only a tensor that needs no conversion may be on another GPU.
  void add(const TensorView& tensor);

  /// Makes the execution wait for the work that the streams held when they were added.
  void come_before(Execution& execution) const;
  /// Makes the streams wait for the work that the execution holds.
  void come_after(Execution& execution) const;

 private:
  void add(std::span<const std::byte> bytes, Stream stream, bool must_be_local);

  const DeviceInfo& device_;
  std::set<std::pair<int, Stream>> streams_;  ///< Each with its GPU.
  std::vector<Mark> marks_;
};

}  // namespace lobula
