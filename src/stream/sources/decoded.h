#pragma once

#include <memory>

#include "lobula/error.h"
#include "lobula/picture.h"

namespace lobula::stream {

struct Decoded {
  PictureView picture;
  std::shared_ptr<const void> pixels;
};

/// NVDEC cannot take this stream, though software may.
class NeedsSoftware : public Error {
 public:
  using Error::Error;
};

inline YuvColours yuv_colours(bool bt709, bool full_range) {
  if (full_range) return bt709 ? YuvColours::Bt709Full : YuvColours::Bt601Full;
  return bt709 ? YuvColours::Bt709 : YuvColours::Bt601;
}

}  // namespace lobula::stream
