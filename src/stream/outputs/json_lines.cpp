#include "stream/outputs/json_lines.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lobula/error.h"
#include "stream/outputs/json.h"

namespace lobula::stream {

JsonLines::JsonLines(const std::filesystem::path& path, Controls& controls)
    : name_(path == "-" ? "standard output" : path.string()) {
  constexpr std::size_t kWaitingLines = 1024;
  std::FILE* file = path == "-" ? fdopen(dup(STDOUT_FILENO), "w") : std::fopen(path.c_str(), "ae");
  error_ = file == nullptr ? errno : 0;
  check();
  file_.reset(file, std::fclose);
  writer_.emplace(kWaitingLines, [this](const std::string* line) { write(line); });
  observing_ = controls.observe({.on_frame = [this](const Frame& frame) {
    if (frame.live) has_camera_ = true;
    check();
    if (writer_->put(to_json(frame) + '\n', frame.live) && !std::exchange(has_dropped_, true))
      say(Level::Warning, "{} does not keep up, so some lines of JSON are lost", name_);
  }});
}

void JsonLines::write(const std::string* line) {
  if (line == nullptr || error_ != 0) return;
  if (is_full_) std::fputc('\n', file_.get());  // The line that filled the disk may lack its end.
  const bool is_written = std::fputs(line->c_str(), file_.get()) != EOF && std::fflush(file_.get()) != EOF;
  const int error = is_written ? 0 : errno;
  const bool is_full = has_camera_ && (error == ENOSPC || error == EDQUOT);
  if (!is_full) error_ = error;
  if (!std::exchange(is_full_, is_full) && is_full)
    say(Level::Error, "the disk of {} is full, so lines of JSON are lost until it has room", name_);
}

void JsonLines::check() const {
  if (error_ != 0)
    throw FileError(fmt::format("{} cannot be written: {}", name_, std::generic_category().message(error_)));
}

void JsonLines::close() {
  observing_.reset();
  writer_.reset();
  check();
}

}  // namespace lobula::stream
