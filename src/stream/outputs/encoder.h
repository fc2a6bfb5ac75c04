#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "stream/media/raw_feed.h"
#include "stream/outputs/packet.h"

namespace lobula::stream {

/// Throws LastingError if no element could encode with these settings.
void check_encoder(const VideoSettings& settings);

/// Encodes pictures of one size, which may come at any times. Hardware is tried first.
class Encoder {
 public:
  /// `fps` is the rate that is expected, or 0. `title` names the video in the log, or is "" for no line there.
  Encoder(const VideoSettings& settings, double fps, std::string title);

  void push(const Picture& picture, double time, bool as_keyframe);
  /// Those that are ready.
  std::vector<Packet> take();
  /// The rest.
  std::vector<Packet> finish();

 private:
  void start(const Picture& picture, double time);

  const VideoSettings& settings_;
  int fps_;
  std::string title_;
  std::optional<RawFeed> feed_;
  /// Encoders want a steady rate. These are the timestamps that frames got there, with their real times.
  std::deque<std::pair<GstClockTime, double>> pending_;
  double last_keyframe_ = 0;
};

}  // namespace lobula::stream
