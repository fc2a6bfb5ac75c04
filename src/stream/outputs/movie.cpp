#include "stream/outputs/movie.h"

#include <fmt/core.h>
#include <unistd.h>

#include <system_error>

#include "service/text.h"

namespace lobula::stream {
namespace {

bool is_matroska(const std::filesystem::path& file) {
  const std::string extension = lower_case(file.extension().string());
  if (extension != ".mp4" && extension != ".mkv")
    throw InputError(fmt::format("{} cannot be recorded; end its name in .mp4 or .mkv", file.string()));
  return extension == ".mkv";
}

std::string describe(const std::filesystem::path& file, Codec codec, bool endless) {
  return fmt::format(
      "{} name=first ! {} streamable={} ! filesink name=last sync=false async=false buffer-mode=unbuffered",
      parser_of(codec), is_matroska(file) ? "matroskamux" : "mp4mux fragment-duration=500 trak-timescale=90000",
      endless);
}

}  // namespace

void prepare_movie(const std::filesystem::path& file) {
  require_element(is_matroska(file) ? "matroskamux" : "mp4mux");
  const std::filesystem::path folder = absolute(file).parent_path();
  std::error_code error;
  create_directories(folder, error);
  if (!error && is_directory(file)) error = std::make_error_code(std::errc::is_a_directory);
  if (!error && access((exists(file) ? file : folder).c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw FileError(fmt::format("{} cannot be written: {}", file.string(), error.message()));
}

Movie::Movie(std::filesystem::path file, Codec codec, const Packet& first, bool endless)
    : file_(std::move(file)), chain_(describe(file_, codec, endless)), start_(first.time), last_(first.time) {
  g_object_set(chain_.named("last"), "location", file_.c_str(), nullptr);
  chain_.start(first.caps());
  write(first);
}

void Movie::write(const Packet& packet) {
  last_ = packet.time;
  chain_.push(packet.stamped(packet.time - start_));
}

void Movie::finish() { chain_.finish(); }

}  // namespace lobula::stream
