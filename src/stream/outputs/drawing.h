#pragma once

#include "stream/analytics/classes.h"
#include "stream/frame.h"

namespace lobula::stream {

/// An Rgb copy of the frame, blurred and drawn on. `scale` is by how much the video will enlarge it.
Picture draw_frame(const Frame& frame, const VideoSettings& video, const ClassSet& blurred, double scale);

}  // namespace lobula::stream
