#pragma once

#include <functional>

#include "service/http/mjpeg.h"
#include "stream/outputs/canvas.h"
#include "stream/outputs/encoder.h"
#include "stream/outputs/sink.h"

namespace lobula::stream {

/// A frame, after drawing.
struct Drawn {
  std::string source;
  std::shared_ptr<const Picture> picture;
  double time = 0;  ///< These three are as Frame's.
  double fps = 0;
  bool live = false;
};

/// Sends one series of drawn pictures, at one size, to all that show or store it. It encodes them once. One thread
/// calls show(), idle() and finish(), none of which throws.
class Video {
 public:
  struct Outputs {
    std::vector<std::shared_ptr<Sink>> sinks;
    bool window = false;
    std::function<void()> on_window_closed;
    std::function<void()> on_failure;  ///< After its cause is logged.
  };

  /// `title` is such as "video of source 0".
  Video(const VideoSettings& settings, std::string title, Outputs outputs);

  /// Whether anything would come of a picture now.
  bool is_watched() const;
  /// By how much a picture of this size will be enlarged.
  double scale_for(Size size) const;
  void show(const Drawn& drawn);
  void idle();
  void finish();

  /// Any thread may use it.
  service::http::MjpegFeed& mjpeg() { return mjpeg_; }

 private:
  bool has_listener() const;
  const Picture& fit(const Drawn& drawn);
  void show_in_window(const Picture& picture);
  void encode(const Picture& picture, const Drawn& drawn);
  void deliver(const std::vector<Packet>& packets);
  void guard(const std::function<void()>& step);

  const VideoSettings& settings_;
  std::string title_;
  Outputs outputs_;
  service::http::MjpegFeed mjpeg_;
  std::optional<Size> size_;
  std::optional<Canvas> canvas_;
  std::optional<RawFeed> window_;
  bool window_was_open_ = false;
  std::optional<Encoder> encoder_;
  bool has_encoded_ = false;
  bool has_keyframe_ = false;
  std::optional<double> clock_offset_;  ///< From the steady clock to a live source's time.
  double resumes_at_ = 0;               ///< On the steady clock, after a failure.
};

}  // namespace lobula::stream
