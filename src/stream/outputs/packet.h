#pragma once

#include "stream/media/gst.h"
#include "stream/settings.h"

namespace lobula::stream {

/// One encoded frame. Frames are never reordered, and each keyframe can be decoded alone.
struct Packet {
  std::shared_ptr<GstSample> sample;
  double time = 0;  ///< As Frame's.

  GstCaps* caps() const { return gst_sample_get_caps(sample.get()); }
  bool is_key() const {
    return !GST_BUFFER_FLAG_IS_SET(gst_sample_get_buffer(sample.get()), GST_BUFFER_FLAG_DELTA_UNIT);
  }

  /// It shares the bytes.
  Owned<GstBuffer> stamped(double seconds) const {
    Owned<GstBuffer> buffer(gst_buffer_copy(gst_sample_get_buffer(sample.get())));
    GST_BUFFER_PTS(buffer.get()) = GST_BUFFER_DTS(buffer.get()) = nanoseconds_of(seconds);
    return buffer;
  }
};

inline const char* parser_of(Codec codec) {
  return codec == Codec::H264 ? "h264parse" : codec == Codec::H265 ? "h265parse" : "mpeg4videoparse";
}

}  // namespace lobula::stream
