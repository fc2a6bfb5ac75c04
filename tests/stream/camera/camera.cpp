// An RTSP camera for tests: lobula-test-camera FILE.h264 FPS PORT any|tcp|udp [USER PASSWORD]
// It prints its port, and then plays the file again and again. Each frame there starts with an access unit delimiter.
#include <gst/app/gstappsrc.h>
#include <gst/rtsp-server/rtsp-server.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view video;
int fps = 0;

struct Position {
  std::size_t byte = 0;
  std::uint64_t frame = 0;
};

void send_frame(GstAppSrc* source, guint /*wanted*/, Position* position) {
  constexpr std::string_view kDelimiter("\0\0\0\1\x09", 5);
  const std::string_view frame =
      video.substr(position->byte, video.find(kDelimiter, position->byte + 1) - position->byte);
  position->byte = (position->byte + frame.size()) % video.size();
  GstBuffer* buffer = gst_buffer_new_allocate(nullptr, frame.size(), nullptr);
  gst_buffer_fill(buffer, 0, frame.data(), frame.size());
  GST_BUFFER_PTS(buffer) = GST_BUFFER_DTS(buffer) = position->frame++ * GST_SECOND / fps;
  gst_app_src_push_buffer(source, buffer);
}

void on_viewer(GstRTSPMediaFactory* /*factory*/, GstRTSPMedia* media) {
  GstElement* source = gst_bin_get_by_name(GST_BIN(gst_rtsp_media_get_element(media)), "frames");
  g_signal_connect(source, "need-data", G_CALLBACK(send_frame), new Position);
}

void demand_login(GstRTSPServer* server, GstRTSPMediaFactory* factory, const char* user, const char* password) {
  GstRTSPAuth* auth = gst_rtsp_auth_new();
  gst_rtsp_auth_set_supported_methods(auth, GST_RTSP_AUTH_DIGEST);
  gst_rtsp_auth_add_digest(auth, user, password,
                           gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, "user", nullptr));
  gst_rtsp_server_set_auth(server, auth);
  gst_rtsp_media_factory_add_role(factory, "user", GST_RTSP_PERM_MEDIA_FACTORY_ACCESS, G_TYPE_BOOLEAN, TRUE,
                                  GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, G_TYPE_BOOLEAN, TRUE, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  gchar* bytes = nullptr;
  gsize size = 0;
  if (argc < 5 || g_file_get_contents(argv[1], &bytes, &size, nullptr) == 0) return 2;
  video = {bytes, size};
  fps = static_cast<int>(std::strtol(argv[2], nullptr, 10));
  const std::string_view transport = argv[4];
  gst_init(nullptr, nullptr);

  GstRTSPMediaFactory* factory = gst_rtsp_media_factory_new();
  gst_rtsp_media_factory_set_launch(factory,
                                    "( appsrc name=frames format=time caps=video/x-h264,stream-format=byte-stream,"
                                    "alignment=au ! rtph264pay name=pay0 pt=96 )");
  const int protocols =
      (transport == "udp" ? 0 : GST_RTSP_LOWER_TRANS_TCP) | (transport == "tcp" ? 0 : GST_RTSP_LOWER_TRANS_UDP);
  gst_rtsp_media_factory_set_protocols(factory, static_cast<GstRTSPLowerTrans>(protocols));
  g_signal_connect(factory, "media-configure", G_CALLBACK(on_viewer), nullptr);

  GstRTSPServer* server = gst_rtsp_server_new();
  gst_rtsp_server_set_address(server, "127.0.0.1");
  gst_rtsp_server_set_service(server, argv[3]);
  if (argc > 6) demand_login(server, factory, argv[5], argv[6]);
  gst_rtsp_mount_points_add_factory(gst_rtsp_server_get_mount_points(server), "/camera", factory);
  if (gst_rtsp_server_attach(server, nullptr) == 0) return 1;
  std::printf("%d\n", gst_rtsp_server_get_bound_port(server));
  std::fflush(stdout);
  g_main_loop_run(g_main_loop_new(nullptr, FALSE));
}
