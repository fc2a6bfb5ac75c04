// Results go to standard output, and all else to standard error. Any thread may call these.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "lobula/machine.h"

namespace lobula::cli {

/// One line of results. Throws FileError if it cannot be written.
void print(std::string_view line);
/// A line of results with a heading in its first column.
void print_field(std::string_view heading, std::string_view value);
void note(std::string_view line);
void note_error(std::string_view message);
void note_device(const DeviceInfo& device);

/// A lobula::Progress: a line that updates on a terminal, and sparse lines elsewhere. Quick work shows nothing.
void show_progress(std::string_view task, std::size_t done, std::size_t total);

/// Such as "1 picture" or "3 pictures".
std::string count_of(std::size_t count, std::string_view noun);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Such as "12.3 ms" or "1.25 s".
std::string duration_text(double seconds);

}  // namespace lobula::cli
