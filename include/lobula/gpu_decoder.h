#pragma once

#include <memory>
#include <span>

#include "lobula/picture.h"

namespace lobula {

/// Upright Rgb pixels, in the memory that the view names. They live as long as any copy of this.
struct DecodedPicture {
  PictureView view;
  std::shared_ptr<const void> owner;
};

/// Decodes JPEGs into a GPU's memory, with NVIDIA's nvJPEG. Any number of threads may use it, and copies share
/// everything.
class GpuDecoder {
 public:
  /// Throws DeviceError, with the fix, without that GPU or without nvJPEG 12 or later.
  explicit GpuDecoder(int gpu);

  /// Takes and throws what decode_picture() does, which it uses for all but whole, upright, sequential JPEGs of one or
  /// three channels. nvJPEG's pixels may differ a little from that function's, and it may overlook damage.
  DecodedPicture decode(std::span<const std::byte> bytes) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace lobula
