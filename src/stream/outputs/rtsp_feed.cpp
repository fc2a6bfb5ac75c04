#include "stream/outputs/rtsp_feed.h"

#include <gst/app/gstappsrc.h>

#include <cmath>
#include <utility>

namespace lobula::stream {
namespace {

constexpr guint64 kMostWaitingBytes = 2 << 20;
constexpr double kLargestDrift = 1;

std::optional<double> running_time(GstElement* element) {
  const Owned<GstClock> clock(gst_element_get_clock(element));
  GstState state = GST_STATE_NULL;
  gst_element_get_state(element, &state, nullptr, 0);
  if (!clock || state != GST_STATE_PLAYING) return std::nullopt;
  return seconds_of(gst_clock_get_time(clock.get())) - seconds_of(gst_element_get_base_time(element));
}

}  // namespace

void RtspFeed::add(GstElement* appsrc) {
  const std::scoped_lock lock(mutex_);
  viewers_.push_back({Owned<GstElement>(GST_ELEMENT(gst_object_ref(appsrc)))});
}

void RtspFeed::remove(GstElement* appsrc) {
  const std::scoped_lock lock(mutex_);
  viewers_.remove_if([&](const Viewer& viewer) { return viewer.appsrc.get() == appsrc; });
}

void RtspFeed::end_all() {
  const std::scoped_lock lock(mutex_);
  for (const Viewer& viewer : viewers_) gst_app_src_end_of_stream(GST_APP_SRC(viewer.appsrc.get()));
  viewers_.clear();
}

bool RtspFeed::is_listening() const {
  const std::scoped_lock lock(mutex_);
  return !viewers_.empty();
}

bool RtspFeed::wants_keyframe() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(wants_keyframe_, false);
}

void RtspFeed::write(const Packet& packet) {
  const std::scoped_lock lock(mutex_);
  for (Viewer& viewer : viewers_) {
    auto* appsrc = GST_APP_SRC(viewer.appsrc.get());
    const std::optional<double> now = running_time(viewer.appsrc.get());
    const bool has_room = now && gst_app_src_get_current_level_bytes(appsrc) < kMostWaitingBytes;
    viewer.in_step = has_room && (viewer.in_step || packet.is_key());
    wants_keyframe_ |= has_room && !viewer.in_step && !viewer.offset;
    if (!viewer.in_step) continue;
    if (!viewer.offset || std::abs(packet.time + *viewer.offset - *now) > kLargestDrift) {
      viewer.offset = std::max(*now, 0.0) - packet.time;
      gst_app_src_set_caps(appsrc, packet.caps());
    }
    gst_app_src_push_buffer(appsrc, packet.stamped(packet.time + *viewer.offset).release());
  }
}

}  // namespace lobula::stream
