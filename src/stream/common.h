// Clocks, and the log.
#pragma once

#include <fmt/core.h>

#include <chrono>

#include "service/log.h"
#include "stream/address.h"

namespace lobula::stream {

using Seconds = std::chrono::duration<double>;

/// From some moment in the past. It never jumps.
inline double steady_seconds() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }
inline double unix_seconds() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

using service::Level;

template <class... Arguments>
void say(Level level, fmt::format_string<Arguments...> line, Arguments&&... arguments) {
  service::log(level, without_password(fmt::vformat(line, fmt::make_format_args(arguments...))));
}

}  // namespace lobula::stream
