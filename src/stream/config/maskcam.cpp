// MaskCam's maskcam_config.txt, and the variables that override it.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include "stream/address.h"
#include "stream/config/formats.h"
#include "stream/spelling.h"

namespace lobula::stream::config {
namespace {

/// One group. Each of its keys has a variable, which is the key in capitals after a prefix.
class Group {
 public:
  Group(const Node& root, std::string_view name, std::string prefix, std::set<std::string>& variables)
      : group_(root.group(name)), prefix_(std::move(prefix)), variables_(variables) {}

  /// An Empty node if neither the variable nor the key has a value.
  Node get(std::string_view key, std::string name = "") const {
    if (name.empty()) name = prefix_ + plain_name(key);
    for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    variables_.insert(name);
    const Node& own = group_.group(key);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) return own;
    Node variable;
    variable.key = name;
    variable.value = trimmed(value);
    variable.kind = variable.value.empty() ? Node::Kind::Empty : Node::Kind::Scalar;
    return variable;
  }

  double number(std::string_view key, double otherwise, Range range) const {
    const Node node = get(key);
    return is_set(node) ? node.number(range) : otherwise;
  }

  int integer(std::string_view key, int otherwise, Range range = {}) const {
    const Node node = get(key);
    return is_set(node) ? node.integer(range) : otherwise;
  }

  bool flag(std::string_view key, bool otherwise) const {
    const Node node = get(key);
    return is_set(node) ? node.flag() : otherwise;
  }

  std::string text(std::string_view key, std::string_view otherwise = "") const {
    const Node node = get(key);
    return std::string(is_set(node) ? node.text() : otherwise);
  }

  std::filesystem::path path(std::string_view key, std::string_view otherwise = "") const {
    const Node node = get(key);
    return is_set(node) ? node.path() : otherwise;
  }

  static bool is_set(const Node& node) { return node.kind != Node::Kind::Empty; }

 private:
  const Node& group_;
  std::string prefix_;
  std::set<std::string>& variables_;
};

/// MaskCam writes 0 for a name that is not set.
std::string unless_zero(const std::string& text) { return text == "0" ? "" : text; }

/// A model has one name from each list: MaskCam's own, or that of another public model or data set.
VoteSettings mask_votes(float min_score) {
  return {.yes = {"mask", "masked", "masked_face", "with_mask", "face_mask"},
          .no = {"no_mask", "misplaced", "nomask", "unmasked", "face", "without_mask", "mask_weared_incorrect"},
          .alternatives = true,
          .min_score = min_score,
          .yes_name = "mask",
          .no_name = "no mask",
          .undecided_name = "not visible"};
}

/// MaskCam's tracker counts frames: an object gets its id after 15, is drawn for 5 after it was last detected, and is
/// forgotten after 30. It pairs boxes up to a whole side apart.
TrackingSettings tracking_of(bool enabled, int skip, double fps) {
  const double period = (skip + 1) / fps;
  return {.enabled = enabled,
          .low_score = 1,
          .min_iou = 0.05F,
          .confirm_hits = 15 / (skip + 1) + 1,
          .coast = 5 / fps,
          .lost = std::min(std::max(30 / fps, 2 * period), 3600.0),
          .unconfirmed = false};
}

std::string output_name(const std::string& address) {
  const bool is_uri = address.find("://") != std::string::npos;
  const std::filesystem::path name =
      std::filesystem::path(is_uri ? address.substr(0, address.find('?')) : address).filename();
  return "output_" + name.stem().string() + ".mp4";
}

class MaskCam {
 public:
  MaskCam(const Node& root, const ConfigOverrides& overrides)
      : faces_(root, "face-processor", "MASKCAM_", variables_),
        broker_(root, "mqtt", "", variables_),
        main_(root, "maskcam", "MASKCAM_", variables_),
        settings_(config_.settings) {
    if (overrides.sources.size() > 1)
      root.refuse("MaskCam takes one source; for more, run one for each, or use a YAML file");
    read_first_model(root, {}, overrides.model, settings_);
    if (settings_.model.fallback_labels.empty())
      settings_.model.fallback_labels = {"mask", "no_mask", "not_visible", "misplaced"};
    read_video();
    read_source(overrides);
    read_faces();
    read_services();
    if (!is_camera()) only_record();
    root.name_unused(config_.notes);
    name_unknown_variables();
  }

  Config take() { return std::move(config_); }

 private:
  bool is_camera() const { return is_live(settings_.sources[0]).value_or(true); }

  void only_record() {
    if (settings_.mqtt) config_.notes.emplace_back("nothing is reported of a video file; with --live it is a camera");
    settings_.recordings.push_back({output_name(settings_.sources[0].address)});
    settings_.restart_every = 0;
    settings_.rtsp.reset();
    settings_.chunks.reset();
    settings_.mqtt.reset();
    settings_.maskcam.reset();
  }

  void read_source(const ConfigOverrides& overrides) {
    const Node input = main_.get("default-input", "MASKCAM_INPUT");
    SourceSettings& source = settings_.sources.emplace_back();
    source.address = !overrides.sources.empty() ? overrides.sources[0]
                     : Group::is_set(input)     ? address_of(input)
                                                : "v4l2:///dev/video0";
    if (overrides.live) source.live = true;
    const SourceKind kind = kind_of(source.address);
    fps_ = main_.number("camera-framerate", 30, {0.1, 1000});
    const int flip = main_.integer("camera-flip-method", 0, {0, 7});
    const double most_fps = main_.number("inference-max-fps", 14, {0.1, 1e6});
    const bool automatic = main_.flag("inference-interval-auto", true);
    if (kind == SourceKind::V4l2 || kind == SourceKind::Argus) source.fps = fps_;
    if (kind == SourceKind::Argus) source.flip = flip;
    if (is_camera() && automatic) settings_.skip = static_cast<int>(fps_ / most_fps);
    settings_.report_every = main_.integer("inference-log-interval", 300) / fps_;
  }

  void read_faces() {
    std::optional<float>& conf = settings_.model.run.conf;
    conf = std::max<float>(conf.value_or(0), faces_.number("detection-threshold", 0.1, kFraction));
    FilterSettings& filter = settings_.filter;
    const int side = faces_.integer("min-face-size", 8);
    filter.min_size = {std::max(side, filter.min_size.width), std::max(side, filter.min_size.height)};
    filter.space = settings_.video.size;
    settings_.tracking = tracking_of(!faces_.flag("disable-tracker", false), settings_.skip, fps_);
    const VoteSettings votes = mask_votes(faces_.number("voting-threshold", 0.75, kFraction));
    if (settings_.tracking.enabled) settings_.votes = votes;
  }

  void read_video() {
    VideoSettings& video = settings_.video;
    video.size = {main_.integer("output-video-width", 1024, kSide), main_.integer("output-video-height", 576, kSide)};
    video.bitrate = 6'000'000;
    if (const Node codec = main_.get("codec"); Group::is_set(codec))
      video.codec = codec.choice<Codec>({{"H264", Codec::H264}, {"H265", Codec::H265}, {"MP4", Codec::Mpeg4}});
  }

  void read_services() {
    settings_.restart_every = main_.number("timeout-inference-restart", 86400, kSeconds);
    settings_.host = main_.text("host", settings_.host);
    settings_.token = main_.text("token");
    if (Group::is_set(main_.get("http-port"))) settings_.http_port = main_.integer("http-port", 0, kPort);
    settings_.rtsp = {.port = main_.integer("streaming-port", 8554, kPort),
                      .path = main_.text("streaming-path", "/maskcam"),
                      .started = main_.flag("streaming-start-default", true)};
    if (!settings_.rtsp->path.starts_with('/')) settings_.rtsp->path.insert(0, "/");
    settings_.maskcam = {.statistics_period = main_.number("statistics-period", 15, kPeriod),
                         .alert_min_visible_people = main_.integer("alert-min-visible-people", 1),
                         .alert_no_mask_fraction = main_.number("alert-no-mask-fraction", 0.25, kFraction),
                         .alert_max_total_people = main_.integer("alert-max-total-people", 10),
                         .device_address = unless_zero(main_.text("device-address")),
                         .file_server = main_.flag("fileserver-enabled", true),
                         .file_server_port = main_.integer("fileserver-port", 8080, kPort)};
    const Node quota = main_.get("fileserver-quota");
    const ChunkSettings chunks{.period = main_.number("fileserver-video-period", 30, kPeriod),
                               .duration = main_.number("fileserver-video-duration", 35, kPeriod),
                               .open_folder = main_.path("fileserver-ram-dir", "/dev/shm"),
                               .folder = main_.path("fileserver-hdd-dir", "/tmp/saved_videos"),
                               .keep_all = main_.flag("fileserver-force-save", false),
                               .quota = Group::is_set(quota) ? quota.bytes() : 0};
    if (settings_.maskcam->file_server) settings_.chunks = chunks;
    read_broker();
  }

  void read_broker() {
    MqttSettings mqtt{.host = unless_zero(broker_.text("mqtt-broker-ip")),
                      .port = broker_.integer("mqtt-broker-port", 1883, {1, kPort.most}),
                      .device = unless_zero(broker_.text("mqtt-device-name")),
                      .description = broker_.text("mqtt-device-description", "MaskCam @ Jetson Nano"),
                      .user = broker_.text("mqtt-user"),
                      .password = broker_.text("mqtt-password"),
                      .ca_file = broker_.path("mqtt-ca-file"),
                      .outbox = broker_.path("mqtt-outbox")};
    mqtt.tls = broker_.flag("mqtt-tls", !mqtt.ca_file.empty());
    if (mqtt.host.empty() != mqtt.device.empty())
      config_.notes.push_back(
          fmt::format("MQTT is off, as {} is not set", mqtt.host.empty() ? "MQTT_BROKER_IP" : "MQTT_DEVICE_NAME"));
    if (!mqtt.host.empty() && !mqtt.device.empty()) settings_.mqtt = std::move(mqtt);
  }

  void name_unknown_variables() {
    const std::vector<std::string> known(variables_.begin(), variables_.end());
    for (char** each = environ; *each != nullptr; ++each) {
      const std::string_view setting = *each;
      const std::string name(setting.substr(0, setting.find('=')));
      if ((name.starts_with("MASKCAM_") || name.starts_with("MQTT_")) && !variables_.contains(name))
        config_.notes.push_back(
            fmt::format("the variable {} is not honoured; the nearest is {}", name, nearest_name(name, known)));
    }
  }

  std::set<std::string> variables_;  // Those that were looked for.
  Group faces_;
  Group broker_;
  Group main_;
  Config config_;
  Settings& settings_;
  double fps_ = 0;
};

}  // namespace

Config read_maskcam(const Node& root, const ConfigOverrides& overrides) { return MaskCam(root, overrides).take(); }

}  // namespace lobula::stream::config
