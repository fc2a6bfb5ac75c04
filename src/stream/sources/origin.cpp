#include "stream/sources/origin.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <system_error>

#include "service/text.h"
#include "stream/address.h"
#include "stream/sources/modes.h"

namespace lobula::stream {
namespace {

std::string after_scheme(const std::string& address) {
  const std::size_t end = address.find("://");
  return end == std::string::npos ? address : address.substr(end + 3);
}

/// Text that is not validly escaped is taken as it stands.
std::string unescaped(const std::string& text) {
  const Owned<gchar> plain(g_uri_unescape_string(text.c_str(), nullptr));
  return plain ? plain.get() : text;
}

/// The login goes into properties of its own, so that no message of GStreamer's can quote it.
void set_location(GstElement* element, const std::string& address) {
  std::string rest = after_scheme(address);
  const std::string scheme = lower_case(address.substr(0, address.size() - rest.size()));
  const std::size_t slash = rest.find('/');
  const std::size_t colon = rest.find(':');
  std::size_t at = rest.rfind('@', slash);
  const bool slash_in_password = at == std::string::npos && colon < slash && !rest.starts_with('[') &&
                                 !service::parse_number<int>(rest.substr(colon + 1, slash - colon - 1));
  if (slash_in_password) at = rest.rfind('@');
  if (at != rest.rfind('@') && colon < at)
    throw LastingError("it is unclear where the password ends; write each at sign but the one before the host as %40");
  if (at != std::string::npos) {
    const std::string password = colon < at ? rest.substr(colon + 1, at - colon - 1) : "";
    g_object_set(element, "user-id", unescaped(rest.substr(0, std::min(colon, at))).c_str(), "user-pw",
                 unescaped(password).c_str(), nullptr);
    rest.erase(0, at + 1);
  }
  g_object_set(element, "location", (scheme + rest).c_str(), nullptr);
  gchar* taken = nullptr;
  g_object_get(element, "location", &taken, nullptr);
  if (!Owned<gchar>(taken))
    throw LastingError("the address is not valid; its form is SCHEME://USER:PASSWORD@HOST/PATH");
}

gboolean is_video(GstElement* /*source*/, guint /*number*/, GstCaps* caps, gpointer /*nothing*/) {
  return g_strcmp0(gst_structure_get_string(gst_caps_get_structure(caps, 0), "media"), "video") == 0 ? TRUE : FALSE;
}

void configure_rtsp(GstElement* element, const SourceSettings& source) {
  set_location(element, source.address);
  const auto microseconds = static_cast<guint64>(source.timeout * 1e6);
  // "timeout" is the wait for UDP packets, after which it tries TCP. That must come before the source is given up.
  g_object_set(element, "latency", static_cast<guint>(source.latency * 1000), "tcp-timeout", microseconds, "timeout",
               microseconds / 2, "udp-buffer-size", 4 << 20, nullptr);
  if (source.transport != Transport::Any)
    gst_util_set_object_arg(G_OBJECT(element), "protocols", source.transport == Transport::Tcp ? "tcp" : "udp");
  g_signal_connect(element, "select-stream", G_CALLBACK(is_video), nullptr);
}

void configure_v4l2(Elements& elements, const SourceSettings& source) {
  GstElement* camera = elements.named("origin");
  g_object_set(camera, "device", after_scheme(source.address).c_str(), nullptr);
  elements.set_state(GST_STATE_READY);
  const Owned<GstPad> pad(gst_element_get_static_pad(camera, "src"));
  const Owned<GstCaps> offered(gst_pad_query_caps(pad.get(), nullptr));
  const Owned<GstCaps> mode = choose_mode(offered.get(), source.size, source.fps);
  g_object_set(elements.named("mode"), "caps", mode.get(), nullptr);
}

void configure_argus(Elements& elements, const SourceSettings& source, bool failed_before) {
  const std::optional<int> sensor = service::parse_number<int>(after_scheme(source.address));
  if (!sensor || *sensor < 0) throw LastingError("argus:// takes a sensor's number, as in argus://0");
  g_object_set(elements.named("origin"), "sensor-id", *sensor, nullptr);
  g_object_set(elements.named("turn"), "flip-method", source.flip, nullptr);
  const Size size = source.size.value_or(kUsualSize);
  const std::string wish = fmt::format(",width={},height={},framerate={}/1", size.width, size.height,
                                       static_cast<int>(std::ceil(source.fps.value_or(kUsualRate))));
  const Owned<GstCaps> mode(gst_caps_from_string(("video/x-raw(memory:NVMM)" + (failed_before ? "" : wish)).c_str()));
  g_object_set(elements.named("mode"), "caps", mode.get(), nullptr);
}

void configure_file(GstElement* element, const std::filesystem::path& file) {
  if (access(file.c_str(), R_OK) != 0)
    throw FileError(fmt::format("the file cannot be read: {}", std::generic_category().message(errno)));
  if (is_directory(file)) throw FileError("this is a folder; give a video file, or use `lobula run` for pictures");
  if (is_fifo(file)) throw FileError("this is a pipe; read it as standard input: lobula stream MODEL fdsrc < PIPE");
  g_object_set(element, "location", file.c_str(), nullptr);
}

}  // namespace

std::filesystem::path file_of(const std::string& address) {
  return lower_case(address).starts_with("file://") ? unescaped(after_scheme(address)) : address;
}

std::string describe_origin(const SourceSettings& source) {
  switch (kind_of(source.address)) {
    case SourceKind::File: return "filesrc name=origin";
    case SourceKind::Rtsp: return "rtspsrc name=origin";
    case SourceKind::Http:
      // The buffer lets a demuxer read a file as from a disk. One that is fed instead may drop an MP4's last frames.
      return std::string("souphttpsrc name=origin retries=0") +
             (is_live(source) == true ? "" : " ! queue2 ring-buffer-max-size=33554432");
    case SourceKind::V4l2: return "v4l2src name=origin ! capsfilter name=mode";
    case SourceKind::Argus:
      return "nvarguscamerasrc name=origin ! capsfilter name=mode ! nvvidconv name=turn ! video/x-raw,format=NV12";
    case SourceKind::Description: break;
  }
  // Descriptions that were written for OpenCV end in its sink.
  const std::size_t last = source.address.rfind('!');
  const bool has_sink = trimmed(std::string_view(source.address).substr(last + 1)).starts_with("appsink");
  return has_sink ? source.address.substr(0, last) : source.address;
}

void configure_origin(Elements& elements, const SourceSettings& source, bool failed_before) {
  switch (kind_of(source.address)) {
    case SourceKind::File: return configure_file(elements.named("origin"), file_of(source.address));
    case SourceKind::Rtsp: return configure_rtsp(elements.named("origin"), source);
    case SourceKind::Http:
      g_object_set(elements.named("origin"), "timeout", static_cast<guint>(std::clamp(source.timeout, 1.0, 3600.0)),
                   nullptr);
      return set_location(elements.named("origin"), source.address);
    case SourceKind::V4l2: return configure_v4l2(elements, source);
    case SourceKind::Argus: return configure_argus(elements, source, failed_before);
    case SourceKind::Description: return;
  }
}

}  // namespace lobula::stream
