// Lobula's own YAML file, in which every key must be known.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "lobula/error.h"
#include "stream/config/formats.h"
#include "stream/spelling.h"

namespace lobula::stream::config {
namespace {

bool is_scalar(const Node& node) { return node.kind == Node::Kind::Scalar; }

/// Reads a map's keys, or with `short_form` a single value, and then refuses the keys that were not read.
template <class Value>
Value read_strictly(const Node& node, void (*keys)(const Node&, Value&),
                    void (*short_form)(const Node&, Value&) = nullptr) {
  Value value{};
  (short_form != nullptr && is_scalar(node) ? short_form : keys)(node, value);
  node.refuse_unknown();
  return value;
}

/// After the unknown keys, of which one may be this one misspelt.
const Node& needed(const Node& map, std::string_view key) {
  map.find(key);
  map.refuse_unknown();
  return map.require(key);
}

template <class Value>
std::vector<Value> read_list(const Node& node, void (*keys)(const Node&, Value&),
                             void (*short_form)(const Node&, Value&) = nullptr) {
  std::vector<Value> values;
  for (const Node* item : node.list()) values.push_back(read_strictly(*item, keys, short_form));
  return values;
}

/// A name that is left out is the item's place in the list.
template <class Value>
void name_each(const Node& node, std::vector<Value>& values) {
  std::set<std::string> names;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].name.empty()) values[i].name = std::to_string(i);
    if (!names.insert(values[i].name).second)
      node.list()[i]->refuse(fmt::format("the name '{}' is taken; give each its own", values[i].name));
  }
}

Point point_of(const Node& node) {
  if (node.kind != Node::Kind::List || node.items.size() != 2) node.refuse("give each point as [x, y]");
  return {static_cast<float>(node.items[0].number(kCoordinate)), static_cast<float>(node.items[1].number(kCoordinate))};
}

Colour colour_of(const Node& node) {
  constexpr Range kByte{0, 255};
  if (node.kind != Node::Kind::List || node.items.size() != 3) node.refuse("give a colour as [red, green, blue]");
  Colour colour{};
  for (std::size_t i = 0; i < colour.size(); ++i) colour[i] = node.items[i].integer(kByte);
  return colour;
}

Acceleration acceleration_of(const Node& node) {
  return node.choice<Acceleration>(
      {{"auto", Acceleration::Auto}, {"hardware", Acceleration::Hardware}, {"software", Acceleration::Software}});
}

void model_file(const Node& node, ModelSettings& model) {
  model.source = node.text().starts_with("hf:") ? node.text() : node.path().string();
}

void model_keys(const Node& node, ModelSettings& model) {
  if (const Node* file = node.find("file")) model_file(*file, model);
  ModelOptions& options = model.options;
  node.read("device", options.device);
  if (const Node* precision = node.find("precision"))
    options.precision = precision->choice<Precision>(
        {{"auto", Precision::Auto}, {"fp32", Precision::Fp32}, {"fp16", Precision::Fp16}, {"int8", Precision::Int8}});
  if (const Node* pad = node.find("pad"))
    options.padding = pad->choice<Padding>({{"full", Padding::Full}, {"minimal", Padding::Minimal}});
  node.read("calibration", options.calibration.source);
  node.read("threads", options.threads);
  node.read("size", options.size);
  node.read("head", options.head);
  node.read("labels", options.labels);
  node.read("weights", options.weights);
  node.read("cfg", options.cfg);
  node.read("tune", options.tune);
  node.read("trust_kernels", options.trust_kernels);
  node.read("conf", model.run.conf, kFraction);
  node.read("iou", model.run.iou, kFraction);
  try {
    validate(options);
  } catch (const InputError& error) {
    node.refuse(error.what());
  }
}

/// One number is both sides.
void read_box_size(const Node& map, std::string_view key, Size& size) {
  const Node* node = map.find(key);
  if (node == nullptr) return;
  const bool square = service::parse_number<double>(node->value).has_value();
  size = square ? Size{node->integer(), node->integer()} : node->size();
}

void second_model_keys(const Node& node, SecondModelSettings& second) {
  model_keys(node, second.model);
  node.read("classes", second.classes);
  node.read("skip", second.skip);
  read_box_size(node, "min_size", second.min_size);
  needed(node, "file");
}

void zone_keys(const Node& node, ZoneSettings& zone) {
  node.read("name", zone.name);
  node.read("classes", zone.classes);
  node.read("inverse", zone.inverse);
  node.read("max_dwell", zone.max_dwell, kSeconds);
  node.read("max_objects", zone.max_objects);
  node.read("crowded_for", zone.crowded_for, kSeconds);
  const Node& polygon = needed(node, "polygon");
  for (const Node* corner : polygon.list()) zone.polygon.push_back(point_of(*corner));
  if (zone.polygon.size() < 3) polygon.refuse("give three corners or more");
}

void line_keys(const Node& node, LineSettings& line) {
  node.read("name", line.name);
  node.read("classes", line.classes);
  node.read("endless", line.endless);
  node.read("alert", line.alert);
  if (const Node* direction = node.find("direction"))
    line.direction =
        is_scalar(*direction)
            ? direction->choice<Point>({{"left", {-1, 0}}, {"right", {1, 0}}, {"up", {0, -1}}, {"down", {0, 1}}})
            : point_of(*direction);
  const Node& ends = needed(node, "ends");
  if (ends.kind != Node::Kind::List || ends.items.size() != 2) ends.refuse("give two points, as [[x, y], [x, y]]");
  line.ends = {point_of(ends.items[0]), point_of(ends.items[1])};
}

void source_address(const Node& node, SourceSettings& source) { source.address = address_of(node); }

void source_keys(const Node& node, SourceSettings& source) {
  node.read("name", source.name);
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (!std::all_of(source.name.begin(), source.name.end(), is_allowed))
    node.require("name").refuse("it goes into addresses and files' names, so use only A to Z, digits, '-' and '_'");
  node.read("size", source.size);
  node.read("fps", source.fps, Range{0.001, 1000});
  node.read("flip", source.flip, {0, 7});
  node.read("keep_every", source.keep_every, kPositive);
  node.read("live", source.live);
  node.read("loop", source.loop);
  node.read("real_time", source.real_time);
  if (const Node* transport = node.find("transport"))
    source.transport =
        transport->choice<Transport>({{"any", Transport::Any}, {"tcp", Transport::Tcp}, {"udp", Transport::Udp}});
  node.read("latency", source.latency, {0, 60});
  node.read("timeout", source.timeout, {0.01, 86400});
  node.read("retry_interval", source.retry_interval, {0.001, 86400});
  node.read("retries", source.retries);
  node.read("space", source.space);
  source.zones = read_list(node.group("zones"), zone_keys);
  name_each(node.group("zones"), source.zones);
  source.lines = read_list(node.group("lines"), line_keys);
  name_each(node.group("lines"), source.lines);
  source_address(needed(node, "address"), source);
}

void filter_keys(const Node& node, FilterSettings& filter) {
  node.read("classes", filter.classes);
  node.read("without", filter.without);
  for (const auto& [name, conf] : node.group("conf").starting_with(""))
    filter.class_conf[name] = conf->number(kFraction);
  read_box_size(node, "min_size", filter.min_size);
  if (node.find("max_size") != nullptr) read_box_size(node, "max_size", filter.max_size.emplace());
}

void tracking_switch(const Node& node, TrackingSettings& tracking) { tracking.enabled = node.flag(); }

void tracking_keys(const Node& node, TrackingSettings& tracking) {
  constexpr Range kHour{0, 3600};
  node.read("enabled", tracking.enabled);
  node.read("low_score", tracking.low_score, kFraction);
  node.read("min_iou", tracking.min_iou, {0, 0.99});
  node.read("confirm_hits", tracking.confirm_hits, kPositive);
  node.read("coast", tracking.coast, kHour);
  node.read("lost", tracking.lost, kHour);
  node.read("separate_classes", tracking.separate_classes);
  node.read("unconfirmed", tracking.unconfirmed);
}

void vote_keys(const Node& node, VoteSettings& votes) {
  node.read("yes", votes.yes);
  node.read("no", votes.no);
  node.read("min_score", votes.min_score, kFraction);
  node.read("needed", votes.needed, {1, 1e6});
  node.read("limit", votes.limit, {1, 1e6});
  node.read("yes_name", votes.yes_name);
  node.read("no_name", votes.no_name);
  node.read("undecided_name", votes.undecided_name);
  if (votes.no.empty()) needed(node, "yes");
  if (votes.limit < votes.needed)
    node.refuse(
        fmt::format("its limit, {}, is under the {} votes that are needed; raise it", votes.limit, votes.needed));
}

void video_keys(const Node& node, VideoSettings& video) {
  node.read("size", video.size);
  if (const Node* codec = node.find("codec"))
    video.codec = codec->choice<Codec>({{"h264", Codec::H264}, {"h265", Codec::H265}, {"mpeg4", Codec::Mpeg4}});
  if (const Node* encoder = node.find("encoder")) video.encoder = acceleration_of(*encoder);
  node.read("bitrate", video.bitrate, kBitrate);
  node.read("keyframe_interval", video.keyframe_interval, {0.01, 3600});
  node.read("tiled", video.tiled);
  node.read("columns", video.columns, {0, 64});
  node.read("boxes", video.boxes);
  node.read("captions", video.captions);
  node.read("zones", video.zones);
  node.read("clock", video.clock);
  node.read("border", video.border, {0, 100});
  node.read("text_size", video.text_size, {0, 500});
  for (const auto& [name, colour] : node.group("colours").starting_with("")) {
    const std::optional<int> id = service::parse_number<int>(name);
    if (!id) colour->refuse("give the class by its number, as in `0: [255, 0, 0]`");
    video.class_colours[*id] = colour_of(*colour);
  }
  if (const Node* blur = node.find("blur")) {
    video.blur = blur->kind == Node::Kind::List ? !blur->items.empty() : blur->flag();
    if (blur->kind == Node::Kind::List) node.read("blur", video.blur_classes);
  }
}

void rtsp_port(const Node& node, RtspSettings& rtsp) { rtsp.port = node.integer(kPort); }

void rtsp_keys(const Node& node, RtspSettings& rtsp) {
  node.read("port", rtsp.port, kPort);
  node.read("path", rtsp.path);
  if (!rtsp.path.starts_with('/')) rtsp.path.insert(0, "/");
  node.read("started", rtsp.started);
}

void record_file(const Node& node, RecordSettings& record) { record.file = node.path(); }

void record_keys(const Node& node, RecordSettings& record) {
  node.read("source", record.source);
  record_file(needed(node, "file"), record);
}

void clip_folder(const Node& node, ClipSettings& clips) { clips.folder = node.path(); }

void clip_keys(const Node& node, ClipSettings& clips) {
  node.read("prefix", clips.prefix);
  node.read("before", clips.before, kClipSeconds);
  node.read("after", clips.after, kClipSeconds);
  if (const Node* quota = node.find("quota")) clips.quota = quota->bytes();
  clip_folder(needed(node, "folder"), clips);
}

void chunk_keys(const Node& node, ChunkSettings& chunks) {
  node.read("period", chunks.period, kPeriod);
  node.read("duration", chunks.duration, kPeriod);
  node.read("open_folder", chunks.open_folder);
  node.read("keep_all", chunks.keep_all);
  if (const Node* quota = node.find("quota")) chunks.quota = quota->bytes();
  chunks.folder = needed(node, "folder").path();
}

void mqtt_keys(const Node& node, MqttSettings& mqtt) {
  node.read("tls", mqtt.tls);
  node.read("ca_file", mqtt.ca_file);
  if (!mqtt.ca_file.empty() && node.find("tls") == nullptr) mqtt.tls = true;
  if (mqtt.tls) mqtt.port = 8883;
  node.read("port", mqtt.port, {1, kPort.most});
  node.read("device", mqtt.device);
  node.read("description", mqtt.description);
  node.read("user", mqtt.user);
  node.read("password", mqtt.password);
  node.read("topic", mqtt.topic);
  node.read("outbox", mqtt.outbox);
  mqtt.host = needed(node, "host").text();
}

/// A section that is there, even with nothing in it, is on.
template <class Value>
void read_section(const Node& root, std::string_view key, std::optional<Value>& section,
                  void (*keys)(const Node&, Value&), void (*short_form)(const Node&, Value&) = nullptr) {
  const Node* node = root.entry(key);
  const std::string word = node != nullptr ? plain_name(node->value) : "";
  if (node == nullptr || word == "false" || word == "off" || word == "no") return;
  section = read_strictly(*node, keys, short_form);
}

/// DeepStream's own samples repeat keys, so only this format refuses that.
void refuse_repeated(const Node& node) {
  if (node.repeated) node.refuse("it is given twice; keep one");
  for (const Node& item : node.items) refuse_repeated(item);
}

void read_outputs(const Node& root, Settings& settings) {
  settings.video = read_strictly(root.group("video"), video_keys);
  read_section(root, "rtsp", settings.rtsp, rtsp_keys, rtsp_port);
  root.read("window", settings.window);
  settings.recordings = read_list(root.group("record"), record_keys, record_file);
  read_section(root, "clips", settings.clips, clip_keys, clip_folder);
  read_section(root, "chunks", settings.chunks, chunk_keys);
  if (const Node* json = root.find("json")) settings.json = json->text() == "-" ? "-" : json->path();
  root.read("report_every", settings.report_every, kSeconds);
  root.read("host", settings.host);
  root.read("token", settings.token);
  if (const Node* token = root.entry("token"); token != nullptr && settings.token.empty())
    token->refuse("it is empty, which would leave every port open; give one, or remove the key");
  root.read("http_port", settings.http_port, kPort);
  read_section(root, "mqtt", settings.mqtt, mqtt_keys);
}

}  // namespace

Config read_own_yaml(const Node& root, const ConfigOverrides& overrides) {
  refuse_repeated(root);
  Settings settings;
  settings.model = read_strictly(root.group("model"), model_keys, model_file);
  settings.sources = read_list(root.group("sources"), source_keys, source_address);
  name_each(root.group("sources"), settings.sources);
  if (const Node* decoder = root.find("decoder")) settings.decoder = acceleration_of(*decoder);
  root.read("batch", settings.batch, kBatch);
  root.read("skip", settings.skip, kSkip);
  root.read("restart_every", settings.restart_every, kSeconds);
  settings.filter = read_strictly(root.group("filter"), filter_keys);
  settings.tracking = read_strictly(root.group("tracking"), tracking_keys, tracking_switch);
  settings.second_models = read_list(root.group("second_models"), second_model_keys);
  read_section(root, "votes", settings.votes, vote_keys);
  read_outputs(root, settings);
  root.refuse_unknown();

  if (!overrides.model.empty()) settings.model.source = overrides.model;
  if (settings.model.source.empty())
    root.refuse("it names no model; add a line such as `model: yolo11n.onnx`, or give --model");
  override_sources(overrides, settings.sources);
  return {std::move(settings)};
}

}  // namespace lobula::stream::config
