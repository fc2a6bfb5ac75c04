// Lines on standard error, from any thread.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lobula::service {

enum class Level : std::uint8_t { Request, Info, Warning, Error };

struct LogOptions {
  bool requests = false;
  bool info = true;
  bool warnings = true;
  bool errors = true;
  std::string file;  ///< Appended to, in place of standard error.
};

/// Before any thread starts.
void configure_log(const LogOptions& options);
bool is_logged(Level level);
void log(Level level, std::string_view line);

}  // namespace lobula::service
