#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "stream/outputs/archive.h"
#include "stream/outputs/movie.h"
#include "stream/outputs/sink.h"

namespace lobula::stream {

/// Keeps the last seconds of a video in memory, and writes them and the next ones to a file when asked to.
class Clips final : public Sink {
 public:
  /// Gets a whole file's name, and its length in seconds.
  using OnSaved = std::function<void(const std::string& name, double seconds)>;

  Clips(const ClipSettings& settings, Codec codec, Archive& archive, std::string source, OnSaved on_saved);

  /// Any thread may call it. A clip that is open grows.
  void keep(double time);

  void write(const Packet& packet) override;
  void idle(double time) override;
  void finish() override;

 private:
  void take_request();
  void forget_before(double time);
  void append(const Packet& packet);
  void close();
  void abandon(const std::exception& error);

  const ClipSettings& settings_;
  Codec codec_;
  Archive& archive_;
  std::string source_;
  OnSaved on_saved_;

  std::mutex mutex_;
  std::optional<double> request_;  ///< The latest time that was asked for.

  std::deque<std::vector<Packet>> recent_;  ///< Each starts with a keyframe.
  std::optional<double> until_;
  std::string name_;
  std::optional<Movie> movie_;
};

}  // namespace lobula::stream
