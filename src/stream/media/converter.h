#pragma once

#include <gst/video/video.h>

#include <memory>
#include <optional>

#include "lobula/picture.h"

namespace lobula::stream {

/// In pixels.
struct Area {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  bool operator==(const Area&) const = default;
};

/// The host pixels of an Rgb, Bgra or Nv12 view, as GStreamer describes them.
GstVideoFrame video_frame_of(const PictureView& picture);

/// Converts and scales frames. It is quick while their formats stay the same.
class Converter {
 public:
  /// Into one area of `to`, or all of it. The rest is left as it is.
  void convert(const GstVideoFrame& from, GstVideoFrame to, std::optional<Area> area = {});

 private:
  std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter_{nullptr, gst_video_converter_free};
  GstVideoInfo from_{};
  GstVideoInfo to_{};
  Area area_;
};

}  // namespace lobula::stream
