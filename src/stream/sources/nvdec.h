#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "stream/sources/decoded.h"

namespace lobula::stream {

/// Why NVDEC cannot be used on this machine, or "" if it can.
std::string nvdec_problem();

/// Decodes H.264 or H.265 into NV12 in a GPU's primary context. One thread makes, uses and destroys it.
class Nvdec {
 public:
  /// Gets each frame's timestamp in nanoseconds, in the order of display, and a function that fetches its picture.
  using OnFrame = std::function<void(std::int64_t timestamp, const std::function<Decoded()>& fetch)>;

  /// A live stream's frames come out as soon as they can. A file's wait a little, which keeps the decoder busy.
  Nvdec(int gpu, bool h265, bool live, OnFrame on_frame);
  ~Nvdec();

  /// One whole picture, with start codes. Throws NeedsSoftware for a profile or a size that the GPU lacks.
  void decode(std::span<const std::uint8_t> bytes, std::optional<std::int64_t> timestamp);
  void flush();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lobula::stream
