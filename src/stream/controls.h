// What the other parts may ask of the pipeline.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stream/frame.h"
#include "stream/settings.h"

namespace lobula::stream {

struct SourceStatus {
  enum class State : std::uint8_t { Connecting, Running, Down, Ended, Failed };

  std::string name;
  std::string address;  ///< Without its password.
  State state = State::Connecting;
  bool live = false;
  std::string problem;  ///< Why it is down or has failed.
  std::string decoder;
  Size size;
  std::int64_t decoded = 0;  ///< Frames, as are the next three.
  std::int64_t dropped = 0;
  std::int64_t analysed = 0;
  std::int64_t inferred = 0;
  std::int64_t failures = 0;
};

struct Status {
  double inference_runtime = 0;  ///< Seconds since the model was last loaded.
  std::optional<int> rtsp_port;  ///< While RTSP is started.
  std::optional<int> http_port;
  int open_chunks = 0;
  int kept_chunks = 0;  ///< Of those that are open.
  std::vector<SourceStatus> sources;
};

/// Either may be empty. Calls to one observer never overlap. They hold up the pipeline, and must not wait for it.
struct Observer {
  std::function<void(const Frame&)> on_frame;  ///< After its analysis.
  std::function<void(const Event&)> on_event;  ///< Those of frames too.
};

/// Any thread may call these. An observer may call status(), raise(), keep_clip() and keep_chunks().
class Controls {
 public:
  virtual ~Controls() = default;

  /// Until the result is destroyed, which waits for a call that is under way.
  [[nodiscard]] virtual std::shared_ptr<void> observe(Observer observer) = 0;
  virtual Status status() const = 0;
  /// Passes the event on, shortly, as if a frame had brought it.
  virtual void raise(Event event) = 0;

  /// Each is for one source, or with "" for all. A clip_saved event follows for each file, once it is whole.
  virtual void keep_clip(const std::string& source) = 0;
  virtual void keep_chunks(const std::string& source) = 0;

  /// Throws Error if RTSP is not configured, or its port is taken.
  virtual void start_rtsp() = 0;
  virtual void stop_rtsp() = 0;
  /// Loads the model again, and forgets all tracks. If that throws, the old model goes on.
  virtual void restart_inference() = 0;

  /// Returns the source's name. Throws InputError for a name that is taken, and for an address of no known kind.
  virtual std::string add_source(SourceSettings source) = 0;
  /// Returns whether there was such a source.
  virtual bool remove_source(const std::string& name) = 0;
};

}  // namespace lobula::stream
