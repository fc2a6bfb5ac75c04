#include "stream/sources/connection.h"

#include <gst/app/gstappsink.h>

#include <string_view>

#include "stream/common.h"
#include "stream/sources/modes.h"
#include "stream/sources/origin.h"

namespace lobula::stream {
namespace {

constexpr double kWait = 0.05;
constexpr int kTimeoutsForKeyframe = 3;
constexpr double kLargestLag = 10;

std::string_view type_of(const GstCaps* caps) { return gst_structure_get_name(gst_caps_get_structure(caps, 0)); }

bool is_turned(GstElement* sink) {
  const Owned<GstPad> pad(gst_element_get_static_pad(sink, "sink"));
  for (guint i = 0; GstEvent* event = gst_pad_get_sticky_event(pad.get(), GST_EVENT_TAG, i); ++i) {
    GstTagList* tags = nullptr;
    gst_event_parse_tag(event, &tags);
    const gchar* turn = "rotate-0";
    gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &turn);
    const bool turned = std::string_view(turn) != "rotate-0";
    gst_event_unref(event);
    if (turned) return true;
  }
  return false;
}

/// GStreamer's MP4 reader takes a full range for a limited one, and a parser then trusts it over the stream's own word.
void take_colours_from_stream(GstBin* /*bin*/, GstElement* element, gpointer /*nothing*/) {
  const GstElementFactory* factory = gst_element_get_factory(element);
  const std::string_view name = factory != nullptr ? GST_OBJECT_NAME(factory) : "";
  if (name != "h264parse" && name != "h265parse") return;
  const auto on_event = [](GstPad* /*pad*/, GstPadProbeInfo* probe, gpointer /*nothing*/) {
    GstEvent* event = gst_pad_probe_info_get_event(probe);
    if (GST_EVENT_TYPE(event) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
    GstCaps* given = nullptr;
    gst_event_parse_caps(event, &given);
    const Owned<GstCaps> caps(gst_caps_copy(given));
    gst_structure_remove_field(gst_caps_get_structure(caps.get(), 0), "colorimetry");
    probe->data = gst_event_new_caps(caps.get());
    gst_event_unref(event);
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(Owned<GstPad>(gst_element_get_static_pad(element, "sink")).get(),
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, on_event, nullptr, nullptr);
}

}  // namespace

Decoding decoding_for(Acceleration wish, const std::string& device) {
  if (!device.starts_with("cuda:")) return {wish, std::nullopt, "the model runs on the CPU"};
  return {wish, std::stoi(device.substr(5)), wish == Acceleration::Software ? "as was asked" : nvdec_problem()};
}

Connection::Connection(const SourceSettings& source, Decoding decoding, bool failed_before)
    : source_(source),
      kind_(kind_of(source.address)),
      decoding_(std::move(decoding)),
      elements_(describe_origin(source) +
                " ! decodebin name=lobula-decoder "
                "appsink name=lobula-sink sync=false max-buffers=2 enable-last-sample=false"),
      sink_(elements_.named("lobula-sink")) {
  for (const char* element : {"videoconvert", "videoflip"}) require_element(element);
  configure_origin(elements_, source, failed_before);
  GstElement* bin = elements_.named("lobula-decoder");
  g_signal_connect(bin, "autoplug-continue", G_CALLBACK(on_stream), this);
  g_signal_connect(bin, "autoplug-select", G_CALLBACK(on_candidate), this);
  g_signal_connect(bin, "element-added", G_CALLBACK(take_colours_from_stream), nullptr);
  g_signal_connect(bin, "pad-added", G_CALLBACK(on_pad), this);
  const auto on_last_pad = +[](GstElement* /*bin*/, Connection* self) { self->all_streams_known_ = true; };
  g_signal_connect(bin, "no-more-pads", G_CALLBACK(on_last_pad), this);
  const auto on_data = [](GstPad* /*pad*/, GstPadProbeInfo* /*data*/, gpointer self) {
    static_cast<Connection*>(self)->last_data_ = steady_seconds();
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(Owned<GstPad>(gst_element_get_static_pad(bin, "sink")).get(),
                    static_cast<GstPadProbeType>(GST_PAD_PROBE_TYPE_BUFFER | GST_PAD_PROBE_TYPE_BUFFER_LIST), on_data,
                    this, nullptr);
}

bool Connection::suits_nvdec(const GstCaps* caps) const {
  return decoding_.no_nvdec.empty() && (type_of(caps) == "video/x-h264" || type_of(caps) == "video/x-h265");
}

gboolean Connection::on_stream(GstElement* /*bin*/, GstPad* /*pad*/, GstCaps* caps, Connection* self) {
  if (type_of(caps).starts_with("text/html")) {
    const std::scoped_lock lock(self->mutex_);
    self->failure_ = std::make_exception_ptr(Error("it is a web page; give the address of the video itself"));
    return FALSE;
  }
  return type_of(caps).starts_with("audio/") || self->suits_nvdec(caps) ? FALSE : TRUE;
}

int Connection::on_candidate(GstElement* /*bin*/, GstPad* /*pad*/, GstCaps* /*caps*/, GstElementFactory* factory,
                             Connection* self) {
  constexpr int kTry = 0;  // No header has GstAutoplugSelectResult.
  constexpr int kSkip = 2;
  const std::string_view kind = gst_element_factory_get_metadata(factory, GST_ELEMENT_METADATA_KLASS);
  if (kind.find("Decoder") == std::string_view::npos) return kTry;
  const std::string_view name = GST_OBJECT_NAME(factory);
  const bool software = !name.starts_with("nv") && kind.find("Hardware") == std::string_view::npos;
  if (!software && self->decoding_.wish == Acceleration::Software) return kSkip;
  const std::scoped_lock lock(self->mutex_);
  self->decoder_ = name;
  self->software_ = software;
  return kTry;
}

void Connection::on_pad(GstElement* /*bin*/, GstPad* pad, Connection* self) {
  try {
    self->attach(pad);
  } catch (const std::exception&) {
    const std::scoped_lock lock(self->mutex_);
    self->failure_ = std::current_exception();
  }
}

/// Only the first video stream is read.
void Connection::attach(GstPad* pad) {
  Owned<GstCaps> caps(gst_pad_get_current_caps(pad));
  if (!caps) caps.reset(gst_pad_query_caps(pad, nullptr));
  if (!type_of(caps.get()).starts_with("video/") || attached_.exchange(true)) return;

  std::string description = "videoconvert ! videoflip video-direction=auto";
  if (suits_nvdec(caps.get())) {
    const std::string codec(type_of(caps.get()).substr(std::string_view("video/x-").size()));
    require_element(codec + "parse");
    description = fmt::format("{0}parse ! capsfilter caps=video/x-{0},stream-format=byte-stream,alignment=au", codec);
  } else if (gst_caps_features_contains(gst_caps_get_features(caps.get(), 0), "memory:NVMM") != 0) {
    require_element("nvvidconv");
    description = "nvvidconv ! video/x-raw,format=NV12 ! " + description;
  }
  GstElement* link = gst_parse_bin_from_description(description.c_str(), TRUE, nullptr);
  gst_bin_add(GST_BIN(elements_.pipeline()), link);
  gst_element_link(link, sink_);
  gst_element_sync_state_with_parent(link);
  if (gst_pad_link(pad, Owned<GstPad>(gst_element_get_static_pad(link, "sink")).get()) != GST_PAD_LINK_OK)
    throw LastingError(fmt::format("its video cannot be read: {}", Owned<gchar>(gst_caps_to_string(caps.get())).get()));
}

void Connection::start(OnFrame on_frame) {
  on_frame_ = std::move(on_frame);
  const bool runs_by_itself = elements_.set_state(GST_STATE_PAUSED) == GST_STATE_CHANGE_NO_PREROLL;
  live_ = stream::is_live(source_).value_or(runs_by_itself);
  elements_.set_state(GST_STATE_PLAYING);
  last_data_ = last_frame_ = steady_seconds();
}

bool Connection::read() {
  const Owned<GstSample> sample(gst_app_sink_try_pull_sample(GST_APP_SINK(sink_), nanoseconds_of(wait_)));
  wait_ = std::min(2 * wait_, kWait);
  if (sample) {
    declared_rate_ = frame_rate_of(gst_sample_get_caps(sample.get()));
    check_lag(sample.get());
    type_of(gst_sample_get_caps(sample.get())) == "video/x-raw" ? take_raw(sample.get()) : take_coded(sample.get());
  }
  if (const std::scoped_lock lock(mutex_); failure_) std::rethrow_exception(failure_);
  if (all_streams_known_ && !attached_) {
    elements_.check(1);  // A missing decoder would be the better explanation.
    check_streams();
  }
  // The sink also claims the end while it is not yet running.
  const bool is_drained = !sample && gst_app_sink_is_eos(GST_APP_SINK(sink_)) != 0;
  if (elements_.check(is_drained ? kWait : 0) && is_drained) {
    if (nvdec_) nvdec_->flush();
    return false;
  }
  if (live_) check_pulse();
  // decodebin swallows the error of a demuxer that fails as it starts, and then nothing follows.
  if (kind_ != SourceKind::Description && !attached_ &&
      steady_seconds() - last_data_ > source_.timeout + source_.latency)
    throw Error("no video was found in it; it may be cut short or damaged");
  return true;
}

void Connection::check_streams() const {
  if (const std::scoped_lock lock(mutex_); failure_) std::rethrow_exception(failure_);
  if (all_streams_known_ && !attached_) throw Error("it has no video");
}

void Connection::check_pulse() {
  const double now = steady_seconds();
  if (now - std::max<double>(last_data_, last_frame_) > source_.timeout + source_.latency)
    throw Error(fmt::format("it has sent nothing for {:g} s", source_.timeout));
  if (now - last_frame_ > kTimeoutsForKeyframe * source_.timeout + source_.latency)
    throw Error(fmt::format("it has sent no whole frame for {:g} s", kTimeoutsForKeyframe * source_.timeout));
}

/// A camera does not wait, so packets that the decoder cannot keep up with would pile up without end.
void Connection::check_lag(GstSample* sample) const {
  if (!live_ || kind_ != SourceKind::Rtsp) return;
  const Owned<GstClock> clock(gst_element_get_clock(sink_));
  const GstClockTime due = gst_segment_to_running_time(gst_sample_get_segment(sample), GST_FORMAT_TIME,
                                                       GST_BUFFER_PTS(gst_sample_get_buffer(sample)));
  if (!clock || !GST_CLOCK_TIME_IS_VALID(due)) return;
  const double now = seconds_of(gst_clock_get_time(clock.get())) - seconds_of(gst_element_get_base_time(sink_));
  if (now - seconds_of(due) > kLargestLag + source_.latency + source_.timeout)
    throw Error("decoding has fallen far behind it; use fewer or smaller streams");
}

void Connection::take_raw(GstSample* sample) {
  last_frame_ = steady_seconds();
  const GstClockTime stamp = GST_BUFFER_PTS(gst_sample_get_buffer(sample));
  on_frame_(GST_CLOCK_TIME_IS_VALID(stamp) ? std::optional(seconds_of(stamp)) : std::nullopt,
            [&] { return convert(sample); });
}

/// The model converts NV12 as it resizes, and more exactly than GStreamer, whose quickest way to colours is BGRx.
Decoded Connection::convert(GstSample* sample) {
  GstVideoInfo info;
  GstVideoFrame from;
  if (gst_video_info_from_caps(&info, gst_sample_get_caps(sample)) == 0 ||
      gst_video_frame_map(&from, &info, gst_sample_get_buffer(sample), GST_MAP_READ) == 0)
    throw Error("a frame does not fit its format");
  const std::unique_ptr<GstVideoFrame, decltype(&gst_video_frame_unmap)> mapped(&from, gst_video_frame_unmap);

  const bool nv12 =
      GST_VIDEO_INFO_FORMAT(&info) == GST_VIDEO_FORMAT_NV12 || GST_VIDEO_INFO_FORMAT(&info) == GST_VIDEO_FORMAT_I420;
  PictureView picture{.pixels = static_cast<const std::uint8_t*>(from.data[0]),
                      .width = info.width,
                      .height = info.height,
                      .pitch = nv12 ? GST_ROUND_UP_4(info.width) : std::ptrdiff_t{4} * info.width,
                      .format = nv12 ? PixelFormat::Nv12 : PixelFormat::Bgra,
                      .colours = yuv_colours(info.colorimetry.matrix != GST_VIDEO_COLOR_MATRIX_BT601,
                                             info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255)};
  validate(picture);
  const std::size_t bytes = picture.pitch * (info.height + (nv12 ? (info.height + 1) / 2 : 0));
  const auto pixels = pool_.take(bytes, [&] { return std::vector<std::uint8_t>(bytes); });
  picture.pixels = pixels->data();
  converter_.convert(from, video_frame_of(picture));
  return {picture, pixels};
}

void Connection::take_coded(GstSample* sample) {
  segment_ = *gst_sample_get_segment(sample);
  if (!nvdec_) {
    if (is_turned(sink_)) throw NeedsSoftware("the video is stored on its side");
    const auto on_frame = [this](std::int64_t stamp, const std::function<Decoded()>& fetch) {
      last_frame_ = steady_seconds();
      // An MP4 that was cut between keyframes starts with frames that are not for showing.
      if (live_ || stamp >= static_cast<std::int64_t>(segment_.start)) on_frame_(seconds_of(stamp), fetch);
    };
    nvdec_.emplace(*decoding_.gpu, type_of(gst_sample_get_caps(sample)) == "video/x-h265", live_, on_frame);
  }
  GstBuffer* buffer = gst_sample_get_buffer(sample);
  GstMapInfo bytes;
  if (gst_buffer_map(buffer, &bytes, GST_MAP_READ) == 0) return;
  const std::shared_ptr<void> mapped(nullptr, [&](void* /*nothing*/) { gst_buffer_unmap(buffer, &bytes); });
  nvdec_->decode({bytes.data, bytes.size},
                 GST_BUFFER_PTS_IS_VALID(buffer) ? std::optional<std::int64_t>(GST_BUFFER_PTS(buffer)) : std::nullopt);
}

std::string Connection::decoder() const {
  const std::scoped_lock lock(mutex_);
  return nvdec_ ? "NVDEC" : decoder_;
}

bool Connection::decodes_in_software() const {
  const std::scoped_lock lock(mutex_);
  return !nvdec_ && software_;
}

}  // namespace lobula::stream
