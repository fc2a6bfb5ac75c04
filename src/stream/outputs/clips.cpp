#include "stream/outputs/clips.h"

#include <utility>

#include "stream/common.h"

namespace lobula::stream {
namespace {

/// Alerts without end make several files, so that the quota can delete the early ones.
constexpr double kLongestExtension = 60;
constexpr double kLateFrames = 1;

}  // namespace

Clips::Clips(const ClipSettings& settings, Codec codec, Archive& archive, std::string source, OnSaved on_saved)
    : settings_(settings),
      codec_(codec),
      archive_(archive),
      source_(std::move(source)),
      on_saved_(std::move(on_saved)) {}

void Clips::keep(double time) {
  const std::scoped_lock lock(mutex_);
  request_ = time;
}

void Clips::take_request() {
  std::unique_lock lock(mutex_);
  const std::optional<double> request = std::exchange(request_, std::nullopt);
  lock.unlock();
  if (!request) return;
  until_ = *request + settings_.after;
  if (movie_) return;
  forget_before(*request - settings_.before);  // The encoder may lag behind the alert.
  for (const std::vector<Packet>& group : recent_)
    for (const Packet& packet : group) append(packet);
}

void Clips::forget_before(double time) {
  while (recent_.size() > 1 && recent_.front().back().time < time) recent_.pop_front();
}

void Clips::write(const Packet& packet) {
  take_request();
  if (packet.is_key()) recent_.emplace_back();
  recent_.back().push_back(packet);
  forget_before(packet.time - settings_.before);

  if (movie_ && packet.is_key() && movie_->seconds() > settings_.before + settings_.after + kLongestExtension) close();
  append(packet);
  if (until_ && packet.time >= *until_) {
    close();
    until_.reset();
  }
}

void Clips::idle(double time) {
  take_request();
  if (!until_ || time < *until_ + kLateFrames) return;
  close();
  until_.reset();
}

void Clips::finish() {
  take_request();
  close();
  until_.reset();
  recent_.clear();
}

void Clips::append(const Packet& packet) {
  try {
    if (!until_) return;
    if (movie_) return movie_->write(packet);
    name_ = archive_.reserve(source_ + '_');
    prepare_movie(archive_.folder() / name_);  // Someone may have deleted the folder.
    movie_.emplace(archive_.folder() / name_, codec_, packet);
  } catch (const std::exception& error) {
    abandon(error);
  }
}

void Clips::close() {
  try {
    if (!movie_) return;
    movie_->finish();
    archive_.release(name_);
    on_saved_(name_, movie_->seconds());
    movie_.reset();
  } catch (const std::exception& error) {
    abandon(error);
  }
}

void Clips::abandon(const std::exception& error) {
  say(Level::Error, "the clip {} cannot be written: {}", name_, error.what());
  movie_.reset();
  until_.reset();
  archive_.release(name_);
}

}  // namespace lobula::stream
