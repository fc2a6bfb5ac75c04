#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "stream/consumer.h"
#include "stream/outputs/video.h"

namespace lobula::stream {

/// All sources side by side, at the rate of the fastest. Any thread may use it.
class Tiles {
 public:
  Tiles(VideoSettings settings, Video::Outputs outputs);

  void set_sources(std::vector<std::string> names);
  bool is_watched() const { return is_watched_; }
  /// It waits for room, unless the source is live.
  void show(const Drawn& drawn) { thread_->put(drawn, drawn.live); }
  /// Ends the video, after the last show().
  void close();
  service::http::MjpegFeed& mjpeg() { return video_.mjpeg(); }

 private:
  void place(const Drawn& drawn);
  void emit();

  const VideoSettings settings_;
  Video video_;
  std::atomic<bool> is_watched_;
  std::mutex mutex_;
  std::vector<std::string> wanted_;

  std::vector<std::string> names_;
  std::shared_ptr<Canvas> canvas_;
  std::map<std::string, double> joined_;  ///< The video's time at which each source was added.
  std::set<std::string> fresh_;           ///< Sources with a frame that has not gone out.
  Drawn next_;
  double start_ = steady_seconds();
  std::optional<Consumer<Drawn>> thread_;
};

}  // namespace lobula::stream
