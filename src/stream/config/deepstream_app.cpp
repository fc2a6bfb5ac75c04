// The file of DeepStream's deepstream-app, which names the nvinfer and nvdsanalytics files.
#include <fmt/core.h>

#include <cmath>

#include "stream/address.h"
#include "stream/config/formats.h"
#include "stream/config/syntax.h"
#include "stream/limits.h"
#include "stream/spelling.h"

namespace lobula::stream::config {
namespace {

int integer_in(const Node& group, std::string_view key, int otherwise, Range range = {}) {
  group.read(key, otherwise, range);
  return otherwise;
}

std::optional<Size> size_in(const Node& group, std::string_view width, std::string_view height) {
  const Size size{integer_in(group, width, 0, {0, kSide.most}), integer_in(group, height, 0, {0, kSide.most})};
  return size.width > 0 && size.height > 0 ? std::optional(size) : std::nullopt;
}

/// GPU 0 is the default, and a model's own group may name another.
void pass_first_gpu(const Node& group) {
  if (const Node* gpu = group.find("gpu-id"); gpu != nullptr && gpu->integer() != 0)
    gpu->decline("only a model's gpu-id is read");
}

class App {
 public:
  App(const Node& root, const ConfigOverrides& overrides) : root_(root), settings_(config_.settings) {
    read_models(overrides.model);
    read_sources();
    override_sources(overrides, settings_.sources);
    read_application();
    read_picture();
    for (const Node* sink : numbered("sink")) read_sink(*sink);
    if (const Node& analytics = root.group("nvds-analytics"); is_enabled(analytics)) {
      const Node file = parse_named_file(analytics.require("config-file"));
      read_nvdsanalytics(file, settings_);
      file.name_unused(config_.notes);
    }
    root.name_unused(config_.notes);
  }

  Config take() { return std::move(config_); }

 private:
  /// The groups such as [source0] and [source1] that are enabled.
  std::vector<const Node*> numbered(std::string_view prefix) const { return numbered(root_, prefix); }

  static std::vector<const Node*> numbered(const Node& root, std::string_view prefix) {
    std::vector<const Node*> groups;
    for (const auto& [number, group] : root.starting_with(prefix)) {
      if (!number.empty() && !service::parse_number<int>(number)) {
        group->decline("such a group is not read");
      } else if (group->find("csv-file-path") != nullptr || is_enabled(*group)) {
        groups.push_back(group);
      }
    }
    return groups;
  }

  static Node nvinfer_file(const Node& group) {
    if (integer_in(group, "plugin-type", 0) != 0)
      group.require("plugin-type").refuse("nvinferserver's files are not read; give an nvinfer file, with 0");
    const Node* path = group.find("config-file-path");
    return parse_named_file(path != nullptr ? *path : group.require("config-file"));
  }

  void read_models(const std::string& model) {
    const Node& primary = root_.group("primary-gie");
    int first_id = -1;
    if (is_enabled(primary)) {
      const Node file = nvinfer_file(primary);
      read_first_model(file, primary, model, settings_);
      first_id = integer_in(primary, "gie-unique-id", integer_in(file.group("property"), "gie-unique-id", -1));
      file.name_unused(config_.notes);
      read_colours(primary);
    } else if (model.empty()) {
      root_.refuse("it has no [primary-gie] with enable=1; add one, or give --model");
    } else {
      settings_.model.source = model;
    }
    for (const Node* group : numbered("secondary-gie")) {
      const Node file = nvinfer_file(*group);
      const int on = integer_in(*group, "operate-on-gie-id",
                                integer_in(file.group("property"), "operate-on-gie-id", -1, {-1}), {-1});
      if (on > 0 && first_id > 0 && on != first_id) {
        group->decline("a second model sees only the first model's objects");
        continue;
      }
      settings_.second_models.push_back(read_second_model(file, *group));
      file.name_unused(config_.notes);
    }
    const Node& tracker = root_.group("tracker");
    settings_.tracking.enabled = is_enabled(tracker);
    pass_first_gpu(tracker);
  }

  void read_colours(const Node& primary) {
    for (const auto& [number, node] : primary.starting_with("bbox-border-color")) {
      const std::optional<int> id = service::parse_number<int>(number);
      const std::vector<Node> parts = node->parts();
      if (parts.size() < 3) node->refuse("give RED;GREEN;BLUE;ALPHA, each from 0 to 1");
      if (!id) node->decline("give a class's number after it");
      for (std::size_t i = 0; id && i < 3; ++i)
        settings_.video.class_colours[*id][i] = std::lround(255 * parts[i].number(kFraction));
    }
  }

  /// It takes the place of the numbered groups.
  void read_source_list(const Node& list) {
    SourceSettings source;
    read_network(root_.group("source-attr-all"), source);
    for (const Node& uri : list.parts()) {
      source.address = address_of(uri);
      add_source(source, list);
    }
  }

  void add_source(SourceSettings source, const Node& origin) {
    if (settings_.sources.size() == kMostSources)
      origin.refuse(fmt::format("there are over {} sources, which is the limit", kMostSources));
    source.name = std::to_string(settings_.sources.size());
    settings_.sources.push_back(std::move(source));
  }

  void read_sources() {
    if (const Node* list = root_.group("source-list").find("list")) return read_source_list(*list);
    for (const Node* group : numbered("source")) {
      const Node* csv = group->find("csv-file-path");
      if (csv == nullptr) {
        read_source(*group);
        continue;
      }
      const Node table = parse_named_csv(*csv);
      for (const Node* row : numbered(table, "source")) read_source(*row);
      table.name_unused(config_.notes);
    }
  }

  static void read_camera(const Node& group, SourceSettings& source) {
    source.size = size_in(group, "camera-width", "camera-height");
    const double frames = integer_in(group, "camera-fps-n", 0);
    const int seconds = integer_in(group, "camera-fps-d", 1, kPositive);
    if (frames > 0) source.fps = frames / seconds;
  }

  static void read_network(const Node& group, SourceSettings& source) {
    if (const Node* latency = group.find("latency")) source.latency = latency->integer({0, 60'000}) / 1000.0;
    if (integer_in(group, "select-rtp-protocol", 0) == 4) source.transport = Transport::Tcp;
    if (const int silence = integer_in(group, "rtsp-reconnect-interval-sec", 0, {-1, 86400}); silence > 0)
      source.timeout = silence;
    if (const int attempts = integer_in(group, "rtsp-reconnect-attempts", -1, {-1}); attempts >= 0)
      source.retries = attempts;
  }

  void read_source(const Node& group) {
    enum class Type : std::uint8_t { V4l2, Uri, ManyUris, Rtsp, Csi };
    const Type type = group.require("type").choice<Type>(
        {{"1", Type::V4l2}, {"2", Type::Uri}, {"3", Type::ManyUris}, {"4", Type::Rtsp}, {"5", Type::Csi}});
    SourceSettings source;
    if (type == Type::V4l2 || type == Type::Csi) {
      source.address = type == Type::V4l2
                           ? fmt::format("v4l2:///dev/video{}", integer_in(group, "camera-v4l2-dev-node", 0))
                           : fmt::format("argus://{}", integer_in(group, "camera-csi-sensor-id", 0));
      read_camera(group, source);
    } else {
      source.address = address_of(group.require("uri"));
      read_network(group, source);
    }
    source.keep_every = std::max(integer_in(group, "drop-frame-interval", 0), 1);
    pass_first_gpu(group);
    read_smart_record(group);
    const int copies = integer_in(group, "num-sources", 1, {0, kMostSources});
    if (type != Type::ManyUris && copies > 1) group.require("num-sources").decline("it is for type=3");
    for (int i = 0; i < (type == Type::ManyUris ? std::max(copies, 1) : 1); ++i) {
      SourceSettings copy = source;
      if (const std::size_t at = copy.address.find("%d"); type == Type::ManyUris && at != std::string::npos)
        copy.address.replace(at, 2, std::to_string(i));
      add_source(std::move(copy), group);
    }
  }

  /// All sources share the first one's settings.
  void read_smart_record(const Node& group) {
    if (integer_in(group, "smart-record", 0) == 0 || settings_.clips) return;
    ClipSettings& clips = settings_.clips.emplace(ClipSettings{.folder = "."});
    group.read("smart-rec-dir-path", clips.folder);
    group.read("smart-rec-file-prefix", clips.prefix);
    group.read("smart-rec-cache", clips.before, kClipSeconds);
    group.read("smart-rec-default-duration", clips.after, kClipSeconds);
    clips.quota = 0;  // DeepStream deletes none.
  }

  void read_application() {
    const Node& application = root_.group("application");
    const int seconds = integer_in(application, "perf-measurement-interval-sec", 5);
    if (integer_in(application, "enable-perf-measurement", 0) != 0) settings_.report_every = seconds;
    if (integer_in(root_.group("tests"), "file-loop", 0) == 0) return;
    for (SourceSettings& source : settings_.sources) source.loop = kind_of(source.address) == SourceKind::File;
  }

  void read_picture() {
    VideoSettings& video = settings_.video;
    const Node& mux = root_.group("streammux");
    video.size = settings_.filter.space = size_in(mux, "width", "height");
    if (settings_.batch == 0) mux.read("batch-size", settings_.batch, kBatch);
    mux.find("batch-size");
    mux.find("live-source");  // Each source's address tells.
    pass_first_gpu(mux);
    if (const Node* padding = mux.find("enable-padding"); padding != nullptr && !padding->flag())
      padding->decline("frames keep their shape");

    if (const Node& tiles = root_.group("tiled-display"); is_enabled(tiles)) {
      video.tiled = settings_.sources.size() > 1;
      tiles.read("columns", video.columns, {0, 64});
      tiles.find("rows");  // There are as many as the sources fill.
      if (const std::optional<Size> size = size_in(tiles, "width", "height")) video.size = size;
      pass_first_gpu(tiles);
    }

    const Node& osd = root_.group("osd");
    video.boxes = video.captions = video.zones = is_enabled(osd);
    if (!video.boxes) return;
    osd.read("display-bbox", video.boxes);
    osd.read("display-text", video.captions);
    osd.read("show-clock", video.clock);
    osd.read("border-width", video.border, {0, 100});
    video.text_size = integer_in(osd, "text-size", 0, {0, 300}) * 4 / 3;  // From points.
    pass_first_gpu(osd);
  }

  /// All outputs share one encoder, so the first sink's keys count.
  void read_encoder(const Node& sink) {
    if (std::exchange(has_encoder_, true)) return;
    VideoSettings& video = settings_.video;
    if (const Node* codec = sink.find("codec"))
      video.codec = codec->choice<Codec>({{"1", Codec::H264}, {"2", Codec::H265}, {"3", Codec::Mpeg4}});
    if (integer_in(sink, "enc-type", 0) == 1) video.encoder = Acceleration::Software;
    sink.read("bitrate", video.bitrate, kBitrate);
  }

  void read_broker(const Node& sink) {
    const Node* library = sink.find("msg-broker-proto-lib");
    if (library == nullptr || library->text().find("mqtt") == std::string::npos || settings_.mqtt)
      return sink.decline("messages go to one MQTT broker only");
    const Node& connection = sink.require("msg-broker-conn-str");
    const std::vector<Node> parts = connection.parts();
    if (parts.size() < 2) connection.refuse("give HOST;PORT");
    MqttSettings& mqtt = settings_.mqtt.emplace(MqttSettings{parts[0].text(), parts[1].integer({1, kPort.most})});
    if (parts.size() > 2) mqtt.topic = parts[2].text();
    sink.read("topic", mqtt.topic);
  }

  void read_sink(const Node& sink) {
    constexpr int kNothing = 1;
    constexpr int kWindow = 2;
    constexpr int kFile = 3;
    constexpr int kRtsp = 4;
    constexpr int kBroker = 6;
    const int type = sink.require("type").integer({1, kBroker});
    pass_first_gpu(sink);
    if (integer_in(sink, "sync", 0) != 0)
      for (SourceSettings& source : settings_.sources) source.real_time = kind_of(source.address) == SourceKind::File;
    if (type == kWindow) {
      settings_.window = true;
    } else if (type == kFile) {
      read_encoder(sink);
      read_recording(sink);
    } else if (type == kRtsp && !settings_.rtsp) {
      read_encoder(sink);
      settings_.rtsp = {.port = integer_in(sink, "rtsp-port", 8554, kPort), .path = "/ds-test"};
    } else if (type == kBroker) {
      read_broker(sink);
    } else if (type != kNothing) {
      sink.decline(type == kRtsp ? "one port serves every source, at /ds-test/NUMBER" : "use type=2 for a window");
    }
  }

  /// DeepStream writes the file from the current folder, not from its own.
  void read_recording(const Node& sink) {
    RecordSettings& record = settings_.recordings.emplace_back(RecordSettings{sink.require("output-file").text()});
    const bool is_mkv = lower_case(record.file.extension().string()) == ".mkv";
    if (const Node* container = sink.find("container");
        container != nullptr && (container->integer({1, 2}) == 2) != is_mkv)
      container->decline("the file's extension chooses the container");
    const int source = integer_in(sink, "source-id", 0);
    if (!settings_.video.tiled && source < std::ssize(settings_.sources)) record.source = std::to_string(source);
  }

  const Node& root_;
  Config config_;
  Settings& settings_;
  bool has_encoder_ = false;
};

}  // namespace

Config read_deepstream_app(const Node& root, const ConfigOverrides& overrides) { return App(root, overrides).take(); }

}  // namespace lobula::stream::config
