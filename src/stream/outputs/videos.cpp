#include "stream/outputs/videos.h"

#include <algorithm>
#include <set>

#include "service/access.h"
#include "stream/outputs/channel.h"
#include "stream/outputs/recording.h"
#include "stream/outputs/rtsp_server.h"
#include "stream/outputs/window.h"
#include "stream/sources/origin.h"

namespace lobula::stream {
namespace {

namespace fs = std::filesystem;

/// A description counts as live, since its recording may be the only one.
bool may_be_live(const SourceSettings& source) { return is_live(source).value_or(true); }

bool may_have_cameras(const Settings& settings) {
  return settings.sources.empty() || std::ranges::any_of(settings.sources, may_be_live);
}

std::string base_path(const RtspSettings& rtsp) { return rtsp.path.substr(0, rtsp.path.find_last_not_of('/') + 1); }

}  // namespace

Videos::Videos(const Settings& settings, std::function<void(Event)> raise)
    : settings_(settings), raise_(std::move(raise)) {
  if (settings.rtsp || !settings.recordings.empty() || settings.clips || settings.chunks) check_encoder(settings.video);
  if (settings.rtsp) check_rtsp_server(settings.video.codec);
  if (settings.window) describe_window();
  check_recordings();
  if (const auto& clips = settings.clips)
    clips_ = std::make_unique<Archive>(clips->folder, clips->prefix, clips->quota);
  if (settings.chunks) chunks_ = std::make_unique<ChunkStore>(*settings.chunks);
  if (!settings.video.tiled) return;
  Video::Outputs outputs = outputs_of("", may_have_cameras(settings));
  if (settings.rtsp) outputs.sinks.push_back(tiled_feed_ = std::make_shared<RtspFeed>());
  tiles_ = std::make_shared<Tiles>(settings.video, std::move(outputs));
}

Videos::~Videos() = default;

void Videos::check_classes(const Description& model) {
  if (!settings_.video.blur) return;
  const std::vector<std::string>& named = settings_.video.blur_classes;
  blurred_ = Classes(model, settings_.model).select(named.empty() ? settings_.filter.classes : named, "blur");
}

std::vector<fs::path> Videos::recordings_of(const std::string& source) const {
  const bool is_alone = settings_.sources.size() == 1 && settings_.sources[0].name == source;
  std::vector<fs::path> files;
  for (auto [file, wanted] : settings_.recordings) {
    const bool of_each = wanted.empty() && !settings_.video.tiled;
    if (of_each && !is_alone) file.replace_filename(file.stem().string() + '_' + source + file.extension().string());
    if (of_each ? !source.empty() : wanted == source) files.push_back(file);
  }
  return files;
}

void Videos::check_recordings() const {
  std::vector<fs::path> files = recordings_of("");
  for (const SourceSettings& source : settings_.sources)
    std::ranges::copy(recordings_of(source.name), std::back_inserter(files));
  for (const RecordSettings& record : settings_.recordings) {
    prepare_movie(record.file);
    if (!record.source.empty() && !settings_.http_port &&
        std::ranges::count(settings_.sources, record.source, &SourceSettings::name) == 0)
      throw InputError(fmt::format("{} is to record the source '{}', and there is none of that name",
                                   record.file.string(), record.source));
  }
  if (settings_.json && *settings_.json != "-") files.push_back(*settings_.json);
  std::set<fs::path> taken;
  for (const fs::path& file : files) {
    if (!taken.insert(weakly_canonical(absolute(file))).second && !is_character_file(file))
      throw InputError(fmt::format("two outputs go to {}; give each its own file", file.string()));
    for (const SourceSettings& source : settings_.sources)
      if (std::error_code absent; equivalent(file, file_of(source.address), absent))
        throw InputError(
            fmt::format("{} is a source, and writing to it would destroy it; give another file", file.string()));
  }
}

Video::Outputs Videos::outputs_of(const std::string& source, bool live) {
  // Files can be run again, but a camera must not stop for the sake of one.
  const auto fail = [this, goes_on = live || may_have_cameras(settings_)] {
    failed_ = true;
    if (!goes_on) dismissed_ = true;
  };
  Video::Outputs outputs{.window = settings_.window && settings_.video.tiled == source.empty(),
                         .on_window_closed = [this] { dismissed_ = true; },
                         .on_failure = fail};
  for (const fs::path& file : recordings_of(source))
    outputs.sinks.push_back(std::make_shared<Recording>(file, settings_.video.codec, live, fail));
  return outputs;
}

void Videos::add(const SourceSettings& source) {
  Video::Outputs outputs = outputs_of(source.name, may_be_live(source));
  const auto on_saved = [this, name = source.name](const std::string& file, double seconds) {
    say(Level::Info, "Saved {}: {:.1f} s", file, seconds);
    raise_({.kind = "clip_saved", .source = name, .timestamp = unix_seconds(), .name = file, .value = seconds});
  };
  const Codec codec = settings_.video.codec;
  Channel::Parts parts{.rtsp = settings_.rtsp ? std::make_shared<RtspFeed>() : nullptr, .tiles = tiles_};
  if (clips_) parts.clips = std::make_shared<Clips>(*settings_.clips, codec, *clips_, source.name, on_saved);
  if (chunks_) parts.chunks = std::make_shared<Chunks>(*settings_.chunks, codec, *chunks_, on_saved);
  const bool has_outputs = settings_.http_port || outputs.window || !outputs.sinks.empty() || parts.rtsp ||
                           parts.tiles || parts.clips || parts.chunks;
  if (!has_outputs) return;
  Channels channels = find("");
  channels.push_back(std::make_shared<Channel>(settings_.video, blurred_, source.name, std::move(outputs), parts));
  set_channels(std::move(channels));
}

void Videos::remove(const std::string& source) {
  for (const std::shared_ptr<Channel>& removed : find(source)) {
    Channels channels = find("");
    std::erase(channels, removed);
    set_channels(std::move(channels));
    removed->close();
  }
}

void Videos::end(const std::string& source) {
  for (const std::shared_ptr<Channel>& channel : find(source)) channel->close();
}

void Videos::set_channels(Channels channels) {
  std::vector<std::string> names;
  for (const auto& channel : channels) names.push_back(channel->source());
  if (tiles_) tiles_->set_sources(std::move(names));
  const std::scoped_lock mounting(rtsp_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    channels_.swap(channels);
  }
  if (rtsp_) mount_all();
}

Videos::Channels Videos::find(const std::string& source) const {
  const std::scoped_lock lock(mutex_);
  Channels found;
  for (const auto& channel : channels_)
    if (source.empty() || channel->source() == source) found.push_back(channel);
  return found;
}

void Videos::show(const Frame& frame) {
  for (const auto& channel : find(frame.source)) channel->show(frame);
}

bool Videos::close() {
  closed_ = true;
  for (const auto& channel : find("")) channel->close();
  if (tiles_) tiles_->close();
  chunks_.reset();
  stop_rtsp();
  return !failed_;
}

void Videos::keep_clip(const std::string& source) {
  for (const auto& channel : find(source)) channel->keep_clip();
}

void Videos::keep_chunks(const std::string& source) {
  for (const auto& channel : find(source))
    if (channel->parts().chunks) channel->parts().chunks->keep();
}

void Videos::start_rtsp() {
  if (!settings_.rtsp) throw Error("RTSP is not configured; add --rtsp PORT");
  const std::scoped_lock lock(rtsp_mutex_);
  if (rtsp_ || closed_) return;
  rtsp_ = std::make_unique<RtspServer>(settings_, settings_.rtsp->port);
  rtsp_port_ = rtsp_->port();
  mount_all();
  say(Level::Info, "RTSP is at rtsp://{}{}", service::Endpoint{.address = settings_.host}.with_port(rtsp_port_),
      settings_.rtsp->path);
}

void Videos::stop_rtsp() {
  const std::scoped_lock lock(rtsp_mutex_);
  rtsp_port_ = 0;
  mounted_.clear();
  rtsp_.reset();
}

void Videos::mount_all() {
  const std::string base = base_path(*settings_.rtsp);
  const Channels channels = find("");
  decltype(mounted_) wanted;
  if (tiles_ || !channels.empty()) wanted[base.empty() ? "/" : base] = tiles_ ? tiled_feed_ : channels[0]->parts().rtsp;
  for (const auto& channel : channels) wanted[base + '/' + channel->source()] = channel->parts().rtsp;
  for (const auto& [path, feed] : mounted_)
    if (!wanted.contains(path) || wanted[path] != feed) rtsp_->unmount(path);
  for (const auto& [path, feed] : wanted)
    if (!mounted_.contains(path) || mounted_[path] != feed) rtsp_->mount(path, feed);
  mounted_ = std::move(wanted);
}

std::optional<service::http::Response> Videos::mjpeg(const std::string& source) {
  if (source.empty() && tiles_) return tiles_->mjpeg().watch();
  const Channels channels = find(source);
  return channels.empty() ? std::nullopt : std::optional(channels[0]->mjpeg().watch());
}

void Videos::report(Status& status) const {
  if (const int port = rtsp_port_; port != 0) status.rtsp_port = port;
  for (const auto& channel : find("")) {
    const auto [open, kept] = channel->parts().chunks ? channel->parts().chunks->count() : std::pair(0, 0);
    status.open_chunks += open;
    status.kept_chunks += kept;
  }
}

}  // namespace lobula::stream
