#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "lobula/model.h"
#include "stream/broadcast.h"
#include "stream/controls.h"
#include "stream/inbox.h"
#include "stream/outputs/videos.h"
#include "stream/sources/source.h"

namespace lobula::stream {

/// Takes the frames of all sources in batches through the model, then each through its analysis, to the observers and
/// the videos. One thread does that; each source and each video has a thread of its own.
class Pipeline final : public Controls {
 public:
  /// Checks the sources and the outputs, and loads the models. The settings must outlive it. The thread that makes it
  /// calls start() and finish().
  explicit Pipeline(const Settings& settings);
  ~Pipeline() override { finish(); }

  void start();
  /// Whether all sources have ended or failed, or the model has. Once sources come or go, only the last counts.
  bool has_ended() const { return ended_; }
  /// Stops the sources, closes the files and passes on the last events. Returns whether nothing has failed.
  bool finish();

  Videos& videos() { return videos_; }

  std::shared_ptr<void> observe(Observer observer) override;
  Status status() const override;
  void raise(Event event) override;
  void keep_clip(const std::string& source) override { videos_.keep_clip(source); }
  void keep_chunks(const std::string& source) override { videos_.keep_chunks(source); }
  void start_rtsp() override { videos_.start_rtsp(); }
  void stop_rtsp() override { videos_.stop_rtsp(); }
  void restart_inference() override;
  std::string add_source(SourceSettings source) override;
  bool remove_source(const std::string& name) override;

  void set_http_port(int port) { http_port_ = port; }

 private:
  struct Inference;
  struct Lane;
  struct Job {
    std::shared_ptr<Lane> lane;
    Frame frame;
  };
  struct Input {
    std::shared_ptr<Lane> lane;
    std::unique_ptr<Source> source;
  };

  std::string open_source(SourceSettings source);
  void run(const std::stop_token& stop);
  bool sources_are_done() const;
  void close_ended_videos();
  void process(std::vector<Job> jobs);
  void announce(const Event& event);
  void announce_raised();

  const Settings& settings_;
  Inbox<Job> inbox_;
  Broadcast<Frame> frames_;
  Broadcast<Event> events_;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> sources_have_changed_ = settings_.sources.empty();
  std::atomic<int> http_port_ = 0;

  std::mutex changing_;                               ///< Held while sources come or go. Lock it before the next.
  std::unique_lock<std::mutex> starting_{changing_};  ///< Requests wait until the configured sources have their names.
  bool finished_ = false;
  mutable std::mutex mutex_;  ///< For the next three. It is never held for long.
  std::shared_ptr<const Inference> inference_;
  std::vector<Input> inputs_;
  std::vector<Event> raised_;

  Videos videos_;
  std::jthread thread_;
};

}  // namespace lobula::stream
