#pragma once

#include "lobula/options.h"
#include "stream/media/gst.h"

namespace lobula::stream {

constexpr Size kUsualSize{1280, 720};
constexpr double kUsualRate = 30;

/// Of the modes that a camera offers, the nearest in size among those that reach the rate, or else among the fastest.
/// A size that is asked for alone comes before the rate. Throws if it offers none that can be decoded.
Owned<GstCaps> choose_mode(const GstCaps* offered, std::optional<Size> wanted_size, std::optional<double> wanted_fps);

/// 0 if the caps do not say.
double frame_rate_of(const GstCaps* caps);

}  // namespace lobula::stream
