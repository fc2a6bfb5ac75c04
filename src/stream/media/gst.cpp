#include "stream/media/gst.h"

#include <fmt/core.h>

#include <map>
#include <string_view>

#include "stream/address.h"

namespace lobula::stream {
namespace {

constexpr double kLongestEnding = 20;

[[noreturn]] void fail_for_missing(const std::string& name) {
  static const std::map<std::string_view, std::string_view> kPackages{{"appsink", "plugins-base"},
                                                                      {"appsrc", "plugins-base"},
                                                                      {"decodebin", "plugins-base"},
                                                                      {"videoconvert", "plugins-base"},
                                                                      {"videoscale", "plugins-base"},
                                                                      {"rtspsrc", "plugins-good"},
                                                                      {"souphttpsrc", "plugins-good"},
                                                                      {"v4l2src", "plugins-good"},
                                                                      {"videoflip", "plugins-good"},
                                                                      {"mp4mux", "plugins-good"},
                                                                      {"matroskamux", "plugins-good"},
                                                                      {"rtph264pay", "plugins-good"},
                                                                      {"rtph265pay", "plugins-good"},
                                                                      {"rtpmp4vpay", "plugins-good"},
                                                                      {"rtpbin", "plugins-good"},
                                                                      {"h264parse", "plugins-bad"},
                                                                      {"h265parse", "plugins-bad"},
                                                                      {"mpeg4videoparse", "plugins-bad"},
                                                                      {"x265enc", "plugins-bad"},
                                                                      {"waylandsink", "plugins-bad"},
                                                                      {"x264enc", "plugins-ugly"},
                                                                      {"avenc_mpeg4", "libav"},
                                                                      {"ximagesink", "x"}};
  const auto package = kPackages.find(name);
  const std::string fix = package != kPackages.end() ? fmt::format("install gstreamer1.0-{}", package->second)
                          : name == "nvarguscamerasrc" || name == "nvvidconv"
                              ? "it comes with JetPack, on a Jetson"
                              : "check its name with gst-inspect-1.0, or install its plugin";
  throw LastingError(fmt::format("GStreamer has no element '{}'; {}", name, fix));
}

/// A debug string is a place in GStreamer's source, and then lines that often hold the real cause.
std::string text_of_error(GstMessage* message) {
  GError* error = nullptr;
  gchar* debug = nullptr;
  gst_message_parse_error(message, &error, &debug);
  const Owned<GError> owned_error(error);
  const Owned<gchar> owned_debug(debug);
  std::string_view details = debug != nullptr ? debug : "";
  details.remove_prefix(details.find('\n') == std::string_view::npos ? details.size() : details.find('\n') + 1);
  std::string text = error->message;
  if (text.ends_with('.')) text.pop_back();
  return without_password(details.empty() ? text : fmt::format("{} ({})", text, details));
}

/// The name of the plugin whose lack the message reports, if it is for video. A camera that starts up may send a web
/// page.
const char* missing_for_video(GstMessage* message) {
  if (gst_message_has_name(message, "missing-plugin") == 0) return nullptr;
  const GstStructure* fields = gst_message_get_structure(message);
  const GValue* detail = gst_structure_get_value(fields, "detail");
  if (detail == nullptr || !GST_VALUE_HOLDS_CAPS(detail)) return nullptr;
  const std::string_view type = gst_structure_get_name(gst_caps_get_structure(gst_value_get_caps(detail), 0));
  const bool is_video = type.starts_with("video/") || type.starts_with("image/") || type == "application/x-rtp";
  return is_video ? gst_structure_get_string(fields, "name") : nullptr;
}

}  // namespace

bool has_element(const char* name) { return Owned<GstElementFactory>(gst_element_factory_find(name)) != nullptr; }

void require_element(const std::string& name) {
  if (!has_element(name.c_str())) fail_for_missing(name);
}

Elements::Elements(const std::string& description) {
  const std::unique_ptr<GstParseContext, decltype(&gst_parse_context_free)> context(gst_parse_context_new(),
                                                                                    gst_parse_context_free);
  GError* error = nullptr;
  GstElement* made = gst_parse_launch_full(description.c_str(), context.get(), GST_PARSE_FLAG_FATAL_ERRORS, &error);
  const Owned<GError> owned_error(error);
  if (made != nullptr) pipeline_.reset(GST_ELEMENT(gst_object_ref_sink(made)));
  const std::unique_ptr<gchar*, decltype(&g_strfreev)> missing(gst_parse_context_get_missing_elements(context.get()),
                                                               g_strfreev);
  if (missing) fail_for_missing(*missing);
  if (error != nullptr) throw LastingError(without_password(fmt::format("GStreamer says: {}", error->message)));
  bus_.reset(gst_element_get_bus(made));
}

GstElement* Elements::named(const char* name) const {
  return Owned<GstElement>(gst_bin_get_by_name(GST_BIN(pipeline()), name)).get();
}

GstStateChangeReturn Elements::set_state(GstState state) {
  const GstStateChangeReturn result = gst_element_set_state(pipeline(), state);
  if (result != GST_STATE_CHANGE_FAILURE) return result;
  check();
  throw Error("GStreamer's pipeline does not start, and gives no reason; set GST_DEBUG=3 to see more");
}

void Elements::stop() {
  gst_element_set_state(pipeline(), GST_STATE_NULL);
  gst_bus_set_flushing(bus_.get(), TRUE);  // Messages hold on to their elements.
}

bool Elements::check(double seconds) {
  constexpr auto kKinds = static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_EOS | GST_MESSAGE_ELEMENT);
  while (const Owned<GstMessage> message{
      gst_bus_timed_pop_filtered(bus_.get(), ended_ ? 0 : nanoseconds_of(seconds), kKinds)}) {
    if (GST_MESSAGE_TYPE(message.get()) == GST_MESSAGE_EOS) ended_ = true;
    if (const char* name = missing_for_video(message.get())) missing_ = name;
    if (GST_MESSAGE_TYPE(message.get()) != GST_MESSAGE_ERROR) continue;
    if (missing_.empty()) throw Error(text_of_error(message.get()));
    throw LastingError(fmt::format(
        "GStreamer has no {}; install gstreamer1.0-libav, gstreamer1.0-plugins-good and gstreamer1.0-plugins-bad",
        missing_));
  }
  return ended_;
}

Chain::Chain(const std::string& description)
    : elements_(description), pad_(GST_PAD(gst_object_ref_sink(gst_pad_new("feed", GST_PAD_SRC)))) {}

void Chain::start(GstCaps* caps) {
  const Owned<GstPad> first(gst_element_get_static_pad(named("first"), "sink"));
  gst_pad_link_full(pad_.get(), first.get(), GST_PAD_LINK_CHECK_NOTHING);
  gst_pad_set_active(pad_.get(), TRUE);
  elements_.set_state(GST_STATE_PLAYING);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  for (GstEvent* event :
       {gst_event_new_stream_start("video"), gst_event_new_caps(caps), gst_event_new_segment(&segment)})
    gst_pad_push_event(pad_.get(), event);
}

void Chain::push(Owned<GstBuffer> buffer) {
  const GstFlowReturn flow = gst_pad_push(pad_.get(), buffer.release());
  elements_.check();
  if (flow != GST_FLOW_OK) throw Error(fmt::format("GStreamer refuses a frame: {}", gst_flow_get_name(flow)));
}

void Chain::finish() {
  gst_pad_push_event(pad_.get(), gst_event_new_eos());
  if (!elements_.check(kLongestEnding)) throw Error("GStreamer does not finish the video");
}

}  // namespace lobula::stream
