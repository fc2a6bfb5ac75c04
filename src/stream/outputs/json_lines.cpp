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
    check();
    if (writer_->put(to_json(frame) + '\n', frame.live) && !std::exchange(has_dropped_, true))
      say(Level::Warning, "{} does not keep up, so some lines of JSON are lost", name_);
  }});
}

void JsonLines::write(const std::string* line) {
  if (line == nullptr || error_ != 0) return;
  if (std::fputs(line->c_str(), file_.get()) == EOF || std::fflush(file_.get()) == EOF) error_ = errno;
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
