// Clocks, and the log.
#pragma once

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <ctime>

#include "service/log.h"
#include "stream/address.h"

namespace lobula::stream {

using Seconds = std::chrono::duration<double>;

/// From some moment in the past. It never jumps.
inline double steady_seconds() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
inline double unix_seconds() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

/// As strftime() writes it.
inline std::string local_time(double unix_time, const char* format) {
  const auto seconds = static_cast<std::time_t>(unix_time);
  std::tm parts{};
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, localtime_r(&seconds, &parts))};
}

using service::Level;

template <class... Arguments>
void say(Level level, fmt::format_string<Arguments...> line, Arguments&&... arguments) {
  service::log(level, without_password(fmt::vformat(line, fmt::make_format_args(arguments...))));
}

}  // namespace lobula::stream
