// All that flags, a YAML file, DeepStream's files or MaskCam's file can set. Every duration is in seconds.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lobula/options.h"

namespace lobula::stream {

using Point = std::array<float, 2>;          ///< x and y.
using Colour = std::array<std::uint8_t, 3>;  ///< Red, green and blue.

struct ZoneSettings {
  std::string name;
  std::vector<Point> polygon;
  std::vector<std::string> classes;  ///< Names or numbers. Empty for all.
  bool inverse = false;              ///< The zone is all that lies outside the polygon.
  std::optional<double> max_dwell;   ///< An object that stays longer raises an alert.
  std::optional<int> max_objects;    ///< More objects than this, for `crowded_for`, raise an alert.
  double crowded_for = 0;
};

struct LineSettings {
  std::string name;
  std::array<Point, 2> ends{};
  std::vector<std::string> classes;  ///< Names or numbers. Empty for all.
  std::optional<Point> direction;    ///< Only crossings that follow this vector count.
  bool endless = false;
  bool alert = false;  ///< Each crossing raises an alert.
};

enum class Transport : std::uint8_t { Any, Tcp, Udp };

struct SourceSettings {
  std::string name;  ///< Letters, digits, '-' and '_'. By default the source's place in the list, from 0.
  /// A file; a file://, rtsp://, rtsps://, http://, https://, v4l2:// or argus:// address; /dev/videoN; or a GStreamer
  /// description. It may hold a password: show it only through without_password().
  std::string address;
  std::optional<Size> size;   ///< Asked of a V4L2 or Argus camera, which gets the nearest mode that it offers.
  std::optional<double> fps;  ///< Likewise. Frames beyond this rate are left out, from any kind of source.
  int flip = 0;               ///< 0 none, 1 counterclockwise, 2 half a turn, 3 clockwise, 4 to 7 mirrored. Argus only.
  int keep_every = 1;         ///< Only one decoded frame in this many is used.
  std::optional<bool> live;   ///< Drops frames to keep up, and reconnects. By default the address tells.
  bool loop = false;          ///< A file starts again at its end.
  bool real_time = false;     ///< A file is read at the speed at which it plays.
  Transport transport = Transport::Any;
  double latency = 0.2;  ///< For which RTSP waits for packets that are out of order.
  double timeout = 5;    ///< A live source that is silent for this long is reconnected.
  double retry_interval = 2;
  std::optional<int> retries;  ///< Failures in a row after which the source is given up. By default it never is.
  std::optional<Size> space;   ///< Of the picture in which zones and lines are given. By default the first frame's.
  std::vector<ZoneSettings> zones;
  std::vector<LineSettings> lines;
};

struct ModelSettings {
  std::string source;  ///< As Model's constructor takes it.
  ModelOptions options;
  RunOptions run;
  std::vector<std::string> fallback_labels;  ///< For a model that names no classes, and has this many.
  /// The YAML of a description of `source`, where an nvinfer file gives one. Open the model with load_model().
  std::string description;
};

/// Which of the model's results are kept.
struct FilterSettings {
  std::vector<std::string> classes;  ///< Names or numbers. Empty for all.
  std::vector<std::string> without;  ///< Classes that are dropped.
  /// Thresholds for single classes, in place of the model's.
  std::map<std::string, float> class_conf;
  Size min_size;                 ///< Of a box, in pixels.
  std::optional<Size> max_size;  ///< Likewise.
  std::optional<Size> space;     ///< The sizes are those in a frame that is scaled to fit this. By default it is not.
};

/// A detection above the model's threshold may start a track. The numbers are as in TrackerOptions.
struct TrackingSettings {
  bool enabled = true;
  float low_score = 0.1F;
  float min_iou = 0.3F;
  int confirm_hits = 2;
  double coast = 0;
  double lost = 1;
  bool separate_classes = false;
  bool unconfirmed = true;  ///< A detection that has no id yet is an object too, so that it is drawn and blurred.
};

/// A model that runs on the crop of each tracked object.
struct SecondModelSettings {
  ModelSettings model;
  std::vector<std::string> classes;  ///< Of the objects that it sees. Empty for all.
  int skip = 0;                      ///< Frames between two runs on one track.
  Size min_size;                     ///< Of the objects that it sees, measured as the filter's sizes are.
};

/// Each track sums votes for and against a state.
struct VoteSettings {
  std::vector<std::string> yes;  ///< Labels that add 1.
  std::vector<std::string> no;   ///< Labels that take 1 away.
  bool alternatives = false;     ///< The models need to have only one label of each list.
  float min_score = 0.75F;
  int needed = 5;  ///< The sum, either way, that decides.
  int limit = 50;
  std::string yes_name = "yes";
  std::string no_name = "no";
  std::string undecided_name = "undecided";
};

/// Auto takes hardware where there is some, and says when software stands in.
enum class Acceleration : std::uint8_t { Auto, Hardware, Software };
enum class Codec : std::uint8_t { H264, H265, Mpeg4 };

/// The drawn video, which RTSP, MJPEG, the window, recordings, clips and chunks all show.
struct VideoSettings {
  std::optional<Size> size;  ///< Frames are scaled and padded to it. By default, that of the source's first frame.
  Codec codec = Codec::H264;
  Acceleration encoder = Acceleration::Auto;
  int bitrate = 4'000'000;  ///< Bits a second.
  double keyframe_interval = 1;
  /// One more video, with all sources side by side. Outputs that name no source then show it.
  bool tiled = false;
  int columns = 0;  ///< Of tiles. 0 for as many as there are rows.
  bool boxes = true;
  bool captions = true;
  bool zones = true;
  bool clock = false;
  int border = 2;     ///< In pixels.
  int text_size = 0;  ///< In pixels. 0 to suit the video's size.
  std::map<int, Colour> class_colours;
  bool blur = false;
  std::vector<std::string> blur_classes;  ///< Names or numbers. Empty for all.
};

struct RtspSettings {
  int port = 8554;               ///< 0 for any free one.
  std::string path = "/stream";  ///< Of the tiles or the first source. Each source is also at PATH/NAME.
  bool started = true;           ///< Otherwise it waits for Controls::start_rtsp().
};

struct RecordSettings {
  std::filesystem::path file;  ///< .mp4 or .mkv. Of several sources, each has its name added to the stem.
  std::string source;          ///< Only the source of this name.
};

/// Video around each alert.
struct ClipSettings {
  std::filesystem::path folder;
  std::string prefix;
  double before = 5;
  double after = 5;
  std::uintmax_t quota = std::uintmax_t{1} << 30;  ///< Bytes in the folder, past which the oldest clips go. 0 for none.
};

/// Overlapping files, named YYYYMMDD_HHMMSS_N.mp4, that are deleted when they close unless they were kept.
struct ChunkSettings {
  double period = 30;
  double duration = 35;
  std::filesystem::path open_folder = "/dev/shm";
  std::filesystem::path folder;  ///< To which kept chunks move.
  bool keep_all = false;
  std::uintmax_t quota = 0;  ///< As for clips.
};

struct MqttSettings {
  std::string host;
  int port = 1883;
  std::string device;  ///< The client id, and the device_id of each message.
  std::string description;
  std::string user;
  std::string password;
  bool tls = false;
  std::filesystem::path ca_file;
  std::string topic = "lobula/events";
  std::filesystem::path outbox;  ///< The SQLite file in which events wait for the broker.
};

/// MaskCam's statistics, alerts, commands and file server.
struct MaskCamSettings {
  double statistics_period = 15;
  int alert_min_visible_people = 1;
  double alert_no_mask_fraction = 0.25;
  int alert_max_total_people = 10;
  std::string device_address;  ///< The host shown in links; "" if it is not configured.
  bool file_server = true;
  int file_server_port = 8080;
};

struct Settings {
  ModelSettings model;
  std::vector<SourceSettings> sources;
  SourceSettings later_sources;  ///< For those that are added while it runs, but for the name and the address.
  Acceleration decoder = Acceleration::Auto;
  int batch = 0;             ///< The most frames in one run of the model. 0 to suit the device and the sources.
  int skip = 0;              ///< Frames between two that the model sees. The tracker predicts those.
  double restart_every = 0;  ///< The model is loaded again, and the tracks forgotten, this often. 0 for never.

  FilterSettings filter;
  TrackingSettings tracking;
  std::vector<SecondModelSettings> second_models;
  std::optional<VoteSettings> votes;

  VideoSettings video;
  std::optional<RtspSettings> rtsp;
  bool window = false;
  std::vector<RecordSettings> recordings;
  std::optional<ClipSettings> clips;
  std::optional<ChunkSettings> chunks;
  std::optional<std::filesystem::path> json;  ///< Gets a line for each frame. "-" is standard output.
  double report_every = 0;                    ///< Each source's rate is logged this often. 0 for never.

  std::string host = "127.0.0.1";  ///< On which every port listens.
  std::string token;               ///< If not empty, every port demands it.
  std::optional<int> http_port;    ///< Status, metrics, MJPEG and the list of sources. 0 for any free one.
  std::optional<MqttSettings> mqtt;
  std::optional<MaskCamSettings> maskcam;
};

}  // namespace lobula::stream
