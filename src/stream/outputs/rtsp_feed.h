#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "stream/outputs/sink.h"

namespace lobula::stream {

/// Hands a video's packets to each viewer's own appsrc. One who falls behind misses them up to a later keyframe.
class RtspFeed final : public Sink {
 public:
  /// Any thread may call these three.
  void add(GstElement* appsrc);
  void remove(GstElement* appsrc);
  void end_all();

  bool is_listening() const override;
  bool wants_keyframe() override;
  void write(const Packet& packet) override;

 private:
  struct Viewer {
    Owned<GstElement> appsrc;
    bool in_step = false;          ///< It has had every packet since a keyframe.
    std::optional<double> offset;  ///< From the packets' times to its pipeline's.
  };

  mutable std::mutex mutex_;
  std::list<Viewer> viewers_;
  bool wants_keyframe_ = false;
};

}  // namespace lobula::stream
