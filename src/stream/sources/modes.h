#pragma once

#include "lobula/options.h"
#include "stream/media/gst.h"

namespace lobula::stream {

/// Of the modes that a camera offers, the nearest in size among those that reach the rate, or else among the fastest.
/// Throws if it offers none that can be decoded.
Owned<GstCaps> choose_mode(const GstCaps* offered, Size size, double fps);

/// 0 if the caps do not say.
double frame_rate_of(const GstCaps* caps);

}  // namespace lobula::stream
