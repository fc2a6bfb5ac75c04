#pragma once

#include <cstdlib>

#include "stream/media/raw_feed.h"

namespace lobula::stream {

/// The elements of a window. Throws where there is no screen, or GStreamer lacks them.
inline std::string describe_window() {
  const bool x11 = std::getenv("DISPLAY") != nullptr;
  if (!x11 && std::getenv("WAYLAND_DISPLAY") == nullptr)
    throw Error(
        "there is no screen for a window, as DISPLAY is not set; use --http PORT and a browser, or --rtsp PORT");
  const std::string sink = x11 ? "ximagesink" : "waylandsink";
  require_element(sink);
  return "videoscale name=first ! videoconvert ! " + sink + " sync=false async=false";
}

}  // namespace lobula::stream
