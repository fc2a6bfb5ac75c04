#include "service/log.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <system_error>

#include "service/failure.h"

namespace lobula::service {
namespace {

std::array shown{false, true, true, true};
std::FILE* stream = stderr;

}  // namespace

void configure_log(const LogOptions& options) {
  shown = {options.requests, options.info, options.warnings, options.errors};
  if (options.file.empty()) return;
  std::FILE* file = std::fopen(options.file.c_str(), "ae");
  if (file == nullptr) reject("{}: cannot be written: {}", options.file, std::generic_category().message(errno));
  stream = file;
}

bool is_logged(Level level) { return shown.at(static_cast<std::size_t>(level)); }

void log(Level level, std::string_view line) {
  if (!is_logged(level)) return;
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%FT%TZ", gmtime_r(&now, &parts));
  const std::string_view kind = level == Level::Error ? "error: " : level == Level::Warning ? "warning: " : "";
  std::string text = fmt::format("{} {}{}", time.data(), kind, line);
  // Names come from clients and files, and must neither forge a line nor steer the terminal.
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  text += '\n';
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace lobula::service
