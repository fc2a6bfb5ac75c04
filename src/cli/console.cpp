#include "console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

#include "lobula/error.h"

namespace lobula::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr double kTerminalInterval = 0.1;  // Seconds between two reports of progress.
constexpr double kLogInterval = 3;

struct Screen {
  std::mutex mutex;
  Stopwatch since_report;
  bool progress_showing = false;
};

Screen& screen() {
  static Screen only;
  return only;
}

/// Names come from files, and must not steer the terminal.
std::string printable(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' && c != '\n'; }, '?');
  return line;
}

bool write(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

void erase_progress() {
  if (std::exchange(screen().progress_showing, false)) write(stderr, kEraseLine);
}

bool write_line(std::FILE* stream, std::string_view line) {
  const std::scoped_lock lock(screen().mutex);
  erase_progress();
  return write(stream, printable(line) + '\n');
}

}  // namespace

void print(std::string_view line) {
  if (!write_line(stdout, line))
    throw FileError("the results cannot be written: " + std::generic_category().message(errno));
}

void print_field(std::string_view heading, std::string_view value) { print(fmt::format("{:<14} {}", heading, value)); }

void note(std::string_view line) { write_line(stderr, line); }

void note_error(std::string_view message) { note(fmt::format("lobula: {}", message)); }

void note_device(const DeviceInfo& device) {
  note(fmt::format("Running on {} in {}{}{}", device.name, to_string(device.precision),
                   device.reason.empty() ? "" : ", because ", device.reason));
}

void show_progress(std::string_view task, std::size_t done, std::size_t total) {
  static const bool terminal = ::isatty(STDERR_FILENO) != 0;
  Screen& state = screen();
  const std::scoped_lock lock(state.mutex);
  if (done == total) {
    erase_progress();
    return;
  }
  if (state.since_report.seconds() < (terminal ? kTerminalInterval : kLogInterval)) return;
  state.since_report = {};
  const std::string amount = total == 0 ? std::to_string(done) : fmt::format("{}%", 100 * done / total);
  // A line that wraps cannot be erased.
  write(stderr, terminal ? fmt::format("{}{:.68}: {}", kEraseLine, printable(task), amount)
                         : fmt::format("{}: {}\n", printable(task), amount));
  state.progress_showing = terminal;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string duration_text(double seconds) {
  return seconds < 1 ? fmt::format("{:.1f} ms", 1000 * seconds) : fmt::format("{:.2f} s", seconds);
}

}  // namespace lobula::cli
