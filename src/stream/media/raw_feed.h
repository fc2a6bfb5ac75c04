#pragma once

#include "stream/media/converter.h"
#include "stream/media/gst.h"

namespace lobula::stream {

/// Feeds pictures of one size to a Chain, with the timestamps of a steady rate.
class RawFeed {
 public:
  RawFeed(const std::string& description, GstVideoFormat format, Size size, int fps) : chain_(description) {
    gst_video_info_set_format(&info_, format, size.width, size.height);
    info_.fps_n = fps;
    chain_.start(Owned<GstCaps>(gst_video_info_to_caps(&info_)).get());
  }

  Chain& chain() { return chain_; }

  /// Returns the timestamp that it got.
  GstClockTime push(const Picture& picture) {
    Owned<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, info_.size, nullptr));
    GstVideoFrame frame;
    gst_video_frame_map(&frame, &info_, buffer.get(), GST_MAP_WRITE);
    converter_.convert(video_frame_of(picture), frame);
    gst_video_frame_unmap(&frame);
    const GstClockTime stamp = gst_util_uint64_scale_int(pushed_++, GST_SECOND, info_.fps_n);
    GST_BUFFER_PTS(buffer.get()) = stamp;
    GST_BUFFER_DURATION(buffer.get()) = GST_SECOND / info_.fps_n;
    chain_.push(std::move(buffer));
    return stamp;
  }

 private:
  Chain chain_;
  GstVideoInfo info_{};
  Converter converter_;
  std::uint64_t pushed_ = 0;
};

}  // namespace lobula::stream
