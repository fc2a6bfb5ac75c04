#include "stream/outputs/recording.h"

#include <limits>

#include "stream/common.h"

namespace lobula::stream {
namespace {

constexpr double kRestAfterFailure = 5;

std::filesystem::path unused_name(const std::filesystem::path& wanted) {
  std::filesystem::path file = wanted;
  for (int number = 2; is_regular_file(file) && !is_empty(file); ++number)
    file.replace_filename(fmt::format("{}-{}{}", wanted.stem().string(), number, wanted.extension().string()));
  if (file != wanted) say(Level::Info, "{} exists, so the recording goes to {}", wanted.string(), file.string());
  return file;
}

}  // namespace

Recording::Recording(std::filesystem::path file, Codec codec, bool live, std::function<void()> on_failure)
    : file_(std::move(file)), codec_(codec), live_(live), on_failure_(std::move(on_failure)) {}

bool Recording::is_listening() const { return steady_seconds() >= resumes_at_; }

void Recording::write(const Packet& packet) {
  if (!movie_ && !(packet.is_key() && is_listening())) return;
  attempt([&] {
    if (movie_) return movie_->write(packet);
    movie_.emplace(live_ ? unused_name(file_) : file_, codec_, packet, live_);
  });
}

void Recording::finish() {
  if (!movie_) return;
  attempt([&] {
    movie_->finish();
    say(Level::Info, "Saved {}: {:.1f} s", movie_->file().string(), movie_->seconds());
    movie_.reset();
  });
}

void Recording::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    say(Level::Error, "{} cannot be written: {}", (movie_ ? movie_->file() : file_).string(), error.what());
    movie_.reset();
    resumes_at_ = live_ ? steady_seconds() + kRestAfterFailure : std::numeric_limits<double>::infinity();
    on_failure_();
  }
}

}  // namespace lobula::stream
