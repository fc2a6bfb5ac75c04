#pragma once

#include <atomic>
#include <mutex>

#include "lobula/description.h"
#include "stream/analytics/classes.h"
#include "stream/controls.h"
#include "stream/outputs/video.h"

namespace lobula::stream {

class Archive;
class Channel;
class ChunkStore;
class RtspFeed;
class RtspServer;
class Tiles;

/// The drawn video of each source, and that of them all, with the outputs that the settings give each. Any thread may
/// call it, but only one at a time may call add(), remove() and close().
class Videos {
 public:
  /// Throws for an output that cannot work. `raise` gets the clip_saved events, on other threads.
  Videos(const Settings& settings, std::function<void(Event)> raise);
  ~Videos();

  /// Before the first source. Throws InputError for a class to blur that the model lacks.
  void check_classes(const Description& model);

  void add(const SourceSettings& source);
  /// Closes its files, once its last frame has been shown.
  void end(const std::string& source);
  void remove(const std::string& source);
  /// It waits for room, unless the source is live.
  void show(const Frame& frame);
  /// Finishes all files. Returns whether nothing has failed.
  bool close();
  /// Whether there is no point in going on: the window has closed, or a file's recording has failed.
  bool is_dismissed() const { return dismissed_; }

  void keep_clip(const std::string& source);
  void keep_chunks(const std::string& source);
  void start_rtsp();
  void stop_rtsp();
  /// Of one source, or with "" of the tiles or the first source. Nothing if there is no such source.
  std::optional<service::http::Response> mjpeg(const std::string& source);
  void report(Status& status) const;

 private:
  using Channels = std::vector<std::shared_ptr<Channel>>;

  /// With "" all.
  Channels find(const std::string& source) const;
  /// With "" those of the tiles.
  std::vector<std::filesystem::path> recordings_of(const std::string& source) const;
  Video::Outputs outputs_of(const std::string& source, bool live);
  void check_recordings() const;
  void set_channels(Channels channels);
  void mount_all();

  const Settings& settings_;
  const std::function<void(Event)> raise_;
  ClassSet blurred_;
  std::atomic<bool> dismissed_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> closed_ = false;
  std::unique_ptr<Archive> clips_;
  std::unique_ptr<ChunkStore> chunks_;
  std::shared_ptr<RtspFeed> tiled_feed_;
  std::shared_ptr<Tiles> tiles_;

  std::mutex rtsp_mutex_;  ///< For the next two. Lock it before mutex_.
  std::unique_ptr<RtspServer> rtsp_;
  std::map<std::string, std::shared_ptr<RtspFeed>> mounted_;
  std::atomic<int> rtsp_port_ = 0;  ///< 0 while it is stopped.

  mutable std::mutex mutex_;  ///< For the next. It is never held for long.
  Channels channels_;
};

}  // namespace lobula::stream
