#pragma once

#include "stream/analytics/classes.h"
#include "stream/frame.h"
#include "stream/outputs/chunks.h"
#include "stream/outputs/rtsp_feed.h"
#include "stream/outputs/tiles.h"

namespace lobula::stream {

/// Draws one source's frames on a thread of its own, for its video and the tiles, while either is watched.
class Channel {
 public:
  /// Each may be null.
  struct Parts {
    std::shared_ptr<Clips> clips;
    std::shared_ptr<Chunks> chunks;
    std::shared_ptr<RtspFeed> rtsp;
    std::shared_ptr<Tiles> tiles;
  };

  Channel(const VideoSettings& settings, ClassSet blurred, std::string source, Video::Outputs outputs, Parts parts);

  const std::string& source() const { return source_; }
  const Parts& parts() const { return parts_; }
  service::http::MjpegFeed& mjpeg() { return video_.mjpeg(); }

  /// It waits for room, unless the source is live.
  void show(const Frame& frame);
  /// Around the last frame that show() got.
  void keep_clip();
  /// Finishes the files. Later frames are ignored.
  void close();

 private:
  void draw(const Frame& frame);

  const VideoSettings& settings_;
  const ClassSet blurred_;
  const std::string source_;
  const Parts parts_;
  Video video_;
  std::atomic<double> time_ = 0;
  bool has_failed_ = false;

  std::mutex mutex_;
  bool has_dropped_ = false;
  std::optional<Consumer<Frame>> thread_;
};

}  // namespace lobula::stream
