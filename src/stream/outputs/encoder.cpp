#include "stream/outputs/encoder.h"

#include <gst/app/gstappsink.h>

#include <algorithm>
#include <cmath>

#include "stream/common.h"

namespace lobula::stream {
namespace {

constexpr int kUsualRate = 30;

struct Candidate {
  std::string element;
  std::string description;
  GstVideoFormat format = GST_VIDEO_FORMAT_I420;
  bool hardware = true;
};

Candidate software_for(const VideoSettings& video, int group) {
  const auto with = [](const std::string& element, const std::string& properties) {
    return Candidate{element, fmt::format("{} name=first {}", element, properties), GST_VIDEO_FORMAT_I420, false};
  };
  if (video.codec == Codec::Mpeg4)
    return with("avenc_mpeg4", fmt::format("bitrate={} gop-size={}", video.bitrate, group));
  const std::string common =
      fmt::format("bitrate={} key-int-max={} tune=zerolatency speed-preset=ultrafast", video.bitrate / 1000, group);
  return video.codec == Codec::H264 ? with("x264enc", common + " threads=2")
                                    : with("x265enc", common + " option-string=\"open-gop=0\"");
}

/// The best first. `group` is the most frames from one keyframe to the next.
std::vector<Candidate> candidates_for(const VideoSettings& video, int group) {
  std::vector<Candidate> candidates;
  if (video.encoder != Acceleration::Software && video.codec != Codec::Mpeg4) {
    const std::string codec = video.codec == Codec::H264 ? "h264" : "h265";
    candidates = {{"nvv4l2" + codec + "enc",
                   fmt::format("nvvidconv name=first ! video/x-raw(memory:NVMM),format=NV12 ! nvv4l2{0}enc bitrate={1} "
                               "iframeinterval={2} idrinterval={2} insert-sps-pps=true",
                               codec, video.bitrate, group)},
                  {"nv" + codec + "enc",
                   fmt::format("nv{}enc name=first preset=low-latency-hq rc-mode=cbr bitrate={} gop-size={}", codec,
                               video.bitrate / 1000, group),
                   GST_VIDEO_FORMAT_NV12}};
    std::erase_if(candidates, [](const Candidate& candidate) { return !has_element(candidate.element.c_str()); });
  }
  if (video.encoder != Acceleration::Hardware) candidates.push_back(software_for(video, group));
  return candidates;
}

std::string ending_for(Codec codec) {
  const std::string form = codec == Codec::Mpeg4
                               ? ""
                               : fmt::format(" config-interval=-1 ! video/x-{},stream-format=byte-stream,alignment=au",
                                             codec == Codec::H264 ? "h264" : "h265");
  return fmt::format(" ! {}{} ! appsink name=last sync=false async=false wait-on-eos=false enable-last-sample=false",
                     parser_of(codec), form);
}

}  // namespace

void check_encoder(const VideoSettings& settings) {
  const std::vector<Candidate> candidates = candidates_for(settings, 1);
  if (candidates.empty())
    throw LastingError("GStreamer has no NVENC or Jetson encoder for this codec here; use --encoder auto");
  require_element(candidates.front().element);
  require_element(parser_of(settings.codec));
}

Encoder::Encoder(const VideoSettings& settings, double fps, std::string title)
    : settings_(settings),
      fps_(fps > 0 && fps <= 1000 ? std::max(1, static_cast<int>(std::lround(fps))) : kUsualRate),
      title_(std::move(title)) {}

void Encoder::start(const Picture& picture, double time) {
  const int group = std::clamp(static_cast<int>(std::ceil(settings_.keyframe_interval * fps_)), 1, 1000);
  const std::vector<Candidate> candidates = candidates_for(settings_, group);
  std::string why = settings_.encoder == Acceleration::Software ? "as was asked" : "no hardware encoder was found";
  for (const Candidate& candidate : candidates) {
    try {
      feed_.emplace(candidate.description + ending_for(settings_.codec), candidate.format,
                    Size{picture.width(), picture.height()}, fps_);
      pending_.emplace_back(feed_->push(picture), time);
    } catch (const Error& error) {
      why = fmt::format("{} failed: {}", candidate.element, error.what());
      continue;
    }
    if (!title_.empty())
      say(Level::Info, "The {} is encoded by {}{}", title_, candidate.element,
          candidate.hardware ? "" : fmt::format(" in software ({})", why));
    last_keyframe_ = time;
    return;
  }
  feed_.reset();
  throw Error(why);
}

void Encoder::push(const Picture& picture, double time, bool as_keyframe) {
  if (!feed_) return start(picture, time);
  if (as_keyframe || time - last_keyframe_ >= settings_.keyframe_interval + 0.5 / fps_) {
    feed_->chain().push(gst_video_event_new_downstream_force_key_unit(GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE,
                                                                      GST_CLOCK_TIME_NONE, TRUE, 0));
    last_keyframe_ = time;
  }
  pending_.emplace_back(feed_->push(picture), time);
}

std::vector<Packet> Encoder::take() {
  std::vector<Packet> packets;
  while (GstSample* sample =
             feed_ ? gst_app_sink_try_pull_sample(GST_APP_SINK(feed_->chain().named("last")), 0) : nullptr) {
    Packet packet{{sample, Release()}};
    if (pending_.empty()) continue;
    // Some encoders move all timestamps, which the segment undoes, and some leave frames out.
    const GstClockTime stamp = gst_segment_to_running_time(gst_sample_get_segment(sample), GST_FORMAT_TIME,
                                                           GST_BUFFER_PTS(gst_sample_get_buffer(sample)));
    const bool is_sound = stamp <= pending_.back().first;  // FFmpeg's may give nonsense.
    while (is_sound && pending_.size() > 1 && pending_[1].first <= stamp) pending_.pop_front();
    packet.time = pending_.front().second;
    pending_.pop_front();
    if (packet.is_key()) last_keyframe_ = std::max(last_keyframe_, packet.time);
    packets.push_back(std::move(packet));
  }
  return packets;
}

std::vector<Packet> Encoder::finish() {
  if (feed_) feed_->chain().finish();
  return take();
}

}  // namespace lobula::stream
