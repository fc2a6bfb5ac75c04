#pragma once

#include <filesystem>

#include "stream/consumer.h"
#include "stream/controls.h"

namespace lobula::stream {

/// Writes a line for each frame. A reader that stalls holds up a file, and loses a live source's oldest lines.
class JsonLines {
 public:
  /// "-" is standard output. Once a write has failed, the next frame stops the pipeline, though a full
  /// disk stops no camera.
  JsonLines(const std::filesystem::path& path, Controls& controls);

  /// Waits for the last lines, and throws if any could not be written.
  void close();

 private:
  void write(const std::string* line);
  void check() const;

  std::string name_;
  std::shared_ptr<std::FILE> file_;
  std::atomic<int> error_ = 0;
  std::atomic<bool> has_camera_ = false;
  bool is_full_ = false;
  bool has_dropped_ = false;
  std::optional<Consumer<std::string>> writer_;
  std::shared_ptr<void> observing_;
};

}  // namespace lobula::stream
