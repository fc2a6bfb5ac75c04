#include "stream/outputs/rtsp_server.h"

#include <fmt/core.h>
#include <gst/rtsp-server/rtsp-server.h>

#include <map>
#include <thread>

#include "service/access.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

constexpr const char* kUser = "lobula";
constexpr int kSweepSeconds = 2;

const char* payloader_of(Codec codec) {
  return codec == Codec::H264 ? "rtph264pay" : codec == Codec::H265 ? "rtph265pay" : "rtpmp4vpay";
}

/// Calls `action` with the signal's one argument, for as long as the object lives.
template <class Object, class Argument>
void connect(Object* object, const char* signal, std::function<void(Argument*)> action) {
  using Action = std::function<void(Argument*)>;
  const auto call = +[](Object* /*object*/, Argument* argument, Action* held) { (*held)(argument); };
  g_signal_connect_data(object, signal, G_CALLBACK(call), new Action(std::move(action)),
                        [](gpointer held, GClosure* /*closure*/) { delete static_cast<Action*>(held); }, {});
}

/// A viewer gets packets for as long as its media lives, however that ends.
void attach(GstRTSPMedia* media, const std::shared_ptr<RtspFeed>& feed) {
  const Owned<GstElement> bin(gst_rtsp_media_get_element(media));
  GstElement* appsrc = Owned<GstElement>(gst_bin_get_by_name(GST_BIN(bin.get()), "feed")).get();
  feed->add(appsrc);
  using Leave = std::function<void()>;
  g_object_set_data_full(G_OBJECT(media), "lobula-viewer", new Leave([feed, appsrc] { feed->remove(appsrc); }),
                         [](gpointer held) { (*std::unique_ptr<Leave>(static_cast<Leave*>(held)))(); });
}

void demand_token(GstRTSPServer* server, const std::string& token) {
  const Owned<GstRTSPAuth> auth(gst_rtsp_auth_new());
  GstRTSPToken* role = gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, kUser, nullptr);
  gst_rtsp_auth_add_basic(auth.get(), Owned<gchar>(gst_rtsp_auth_make_basic(kUser, token.c_str())).get(), role);
  gst_rtsp_token_unref(role);
  gst_rtsp_server_set_auth(server, auth.get());
}

}  // namespace

void check_rtsp_server(Codec codec) {
  for (const char* element : {payloader_of(codec), "rtpbin", "appsrc"}) require_element(element);
}

struct RtspServer::State {
  const Settings& settings;
  Owned<GstRTSPServer> server{gst_rtsp_server_new()};
  Owned<GstRTSPMountPoints> mounts{gst_rtsp_server_get_mount_points(server.get())};
  Owned<GstRTSPSessionPool> sessions{gst_rtsp_server_get_session_pool(server.get())};
  Owned<GstRTSPAddressPool> addresses{gst_rtsp_address_pool_new()};
  std::shared_ptr<GMainContext> context{g_main_context_new(), g_main_context_unref};
  std::vector<std::shared_ptr<GSource>> sources;
  std::map<std::string, std::shared_ptr<RtspFeed>> feeds;
  std::jthread thread;

  void watch(GSource* source) {
    g_source_attach(source, context.get());
    sources.emplace_back(source, [](GSource* ended) {
      g_source_destroy(ended);
      g_source_unref(ended);
    });
  }
};

RtspServer::RtspServer(const Settings& settings, int port) : state_(std::make_unique<State>(settings)) {
  GstRTSPServer* server = state_->server.get();
  const char* host = settings.host.c_str();
  gst_rtsp_server_set_address(server, host);
  gst_rtsp_server_set_service(server, std::to_string(port).c_str());
  gst_rtsp_server_set_backlog(server, kMostRtspViewers);
  if (!settings.token.empty()) demand_token(server, settings.token);
  gst_rtsp_session_pool_set_max_sessions(state_->sessions.get(), kMostRtspViewers);
  // A viewer's thread waits for the first frame, which a camera that is down does not send.
  gst_rtsp_thread_pool_set_max_threads(Owned<GstRTSPThreadPool>(gst_rtsp_server_get_thread_pool(server)).get(),
                                       kMostRtspViewers);
  // Without this, the UDP sockets would listen on every address.
  if (settings.host != "0.0.0.0" && settings.host != "::")
    gst_rtsp_address_pool_add_range(state_->addresses.get(), host, host, 20'000, 30'000, 0);

  GError* error = nullptr;
  GSource* listener = gst_rtsp_server_create_source(server, nullptr, &error);
  if (const Owned<GError> owned(error); listener == nullptr)
    throw Error(fmt::format("RTSP cannot listen on {}: {}; choose another port",
                            service::Endpoint{.address = settings.host}.with_port(port),
                            error != nullptr ? error->message : "no reason was given"));
  state_->watch(listener);
  GSource* sweeper = g_timeout_source_new_seconds(kSweepSeconds);  // Viewers over UDP may vanish without a word.
  const auto sweep = [](gpointer sessions) -> gboolean {
    gst_rtsp_session_pool_cleanup(static_cast<GstRTSPSessionPool*>(sessions));
    return G_SOURCE_CONTINUE;
  };
  g_source_set_callback(sweeper, sweep, state_->sessions.get(), nullptr);
  state_->watch(sweeper);
  state_->thread = std::jthread([context = state_->context.get()](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [context] { g_main_context_wakeup(context); });
    while (!stop.stop_requested()) g_main_context_iteration(context, TRUE);
  });
}

RtspServer::~RtspServer() {
  state_->thread = {};
  state_->sources.clear();
  while (!state_->feeds.empty()) unmount(std::string(state_->feeds.begin()->first));
  const auto remove = [](auto* /*owner*/, auto* /*item*/, gpointer /*nothing*/) { return GST_RTSP_FILTER_REMOVE; };
  gst_rtsp_server_client_filter(state_->server.get(), remove, nullptr);
  gst_rtsp_session_pool_filter(state_->sessions.get(), remove, nullptr);
}

int RtspServer::port() const { return gst_rtsp_server_get_bound_port(state_->server.get()); }

void RtspServer::mount(const std::string& path, const std::shared_ptr<RtspFeed>& feed) {
  const Codec codec = state_->settings.video.codec;
  GstRTSPMediaFactory* factory = gst_rtsp_media_factory_new();
  // Keyframes of H.264 and H.265 bring their parameters. The payloader would repeat them between slices, which
  // players then take for frames.
  const std::string elements =
      fmt::format("( appsrc name=feed is-live=true format=time ! {} name=pay0 pt=96 config-interval={} )",
                  payloader_of(codec), codec == Codec::Mpeg4 ? 1 : 0);
  gst_rtsp_media_factory_set_launch(factory, elements.c_str());
  gst_rtsp_media_factory_set_protocols(
      factory, static_cast<GstRTSPLowerTrans>(GST_RTSP_LOWER_TRANS_TCP | GST_RTSP_LOWER_TRANS_UDP));
  gst_rtsp_media_factory_set_address_pool(factory, state_->addresses.get());
  if (!state_->settings.token.empty())
    gst_rtsp_media_factory_add_role(factory, kUser, GST_RTSP_PERM_MEDIA_FACTORY_ACCESS, G_TYPE_BOOLEAN, TRUE,
                                    GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, G_TYPE_BOOLEAN, TRUE, nullptr);
  connect<GstRTSPMediaFactory, GstRTSPMedia>(factory, "media-configure",
                                             [feed](GstRTSPMedia* media) { attach(media, feed); });
  gst_rtsp_mount_points_add_factory(state_->mounts.get(), path.c_str(), factory);
  state_->feeds[path] = feed;
}

void RtspServer::unmount(const std::string& path) {
  const auto mounted = state_->feeds.extract(path);
  if (!mounted) return;
  gst_rtsp_mount_points_remove_factory(state_->mounts.get(), path.c_str());
  mounted.mapped()->end_all();
}

}  // namespace lobula::stream
