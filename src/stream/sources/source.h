#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "stream/controls.h"
#include "stream/sources/connection.h"
#include "stream/sources/timeline.h"

namespace lobula::stream {

/// The settings may be right, and the machine at fault.
class UnusableSource : public InputError {
 public:
  using InputError::InputError;
};

/// Throws for what is wrong with a source however often it is tried: a missing file or element, or a bad address.
void check_source(const SourceSettings& source);

/// Reads one source on a thread of its own, and reconnects it, until it ends, is given up or is stopped.
class Source {
 public:
  /// Both are called on the source's thread.
  struct Outlets {
    std::function<void(Frame)> frame;  ///< For a source that is not live, it may wait for room.
    std::function<void(Event)> event;
  };

  Source(SourceSettings settings, Decoding decoding, Outlets outlets);

  /// It does not wait for the thread, as join() and the destructor do.
  void stop() { thread_.request_stop(); }
  void join() { thread_.join(); }
  /// Whether its last frame has been passed on.
  bool is_done() const { return done_; }
  /// Without the counts of later stages.
  SourceStatus status() const;

 private:
  void run(const std::stop_token& stop);
  void retry(const std::string& problem, const std::stop_token& stop);
  void read_once(const std::stop_token& stop);
  void on_first_frame(const Connection& connection, Size size);
  void on_frame(const Connection& connection, std::optional<double> timestamp, const std::function<Decoded()>& fetch,
                const std::stop_token& stop);
  void on_failure(const std::string& problem, bool is_final);
  void raise(const char* kind, const std::string& detail) const;
  void sleep(double seconds, const std::stop_token& stop);

  const SourceSettings settings_;
  Decoding decoding_;
  const Outlets outlets_;

  Timeline timeline_;
  std::optional<RateLimit> limit_;
  std::int64_t seen_ = 0;
  double time_ = 0;
  std::optional<double> started_;  ///< The steady clock's time at the source's time 0.
  bool has_frames_ = false;        ///< On this connection.
  int failures_in_a_row_ = 0;

  mutable std::mutex mutex_;
  SourceStatus status_;  ///< Only the source's thread changes it.
  std::condition_variable_any never_;
  std::atomic<bool> done_ = false;
  std::jthread thread_;
};

}  // namespace lobula::stream
