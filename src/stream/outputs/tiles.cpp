#include "stream/outputs/tiles.h"

#include <algorithm>

namespace lobula::stream {
namespace {

constexpr std::size_t kWaitingPictures = 16;

VideoSettings with_size(VideoSettings settings) {
  settings.size = settings.size.value_or(Size{1280, 720});
  return settings;
}

}  // namespace

Tiles::Tiles(VideoSettings settings, Video::Outputs outputs)
    : settings_(with_size(std::move(settings))),
      video_(settings_, "tiled video", std::move(outputs)),
      is_watched_(video_.is_watched()) {
  thread_.emplace(kWaitingPictures, [this](const Drawn* drawn) {
    drawn != nullptr ? place(*drawn) : video_.idle();
    is_watched_ = video_.is_watched();
  });
}

void Tiles::close() {
  thread_.reset();
  if (!fresh_.empty()) emit();
  video_.finish();
}

void Tiles::set_sources(std::vector<std::string> names) {
  const std::scoped_lock lock(mutex_);
  wanted_ = std::move(names);
}

/// With a camera, a picture goes out when a source would replace a frame of its own that has not been shown. Files do
/// not keep in step, so the foremost gives the time.
void Tiles::place(const Drawn& drawn) {
  constexpr double kSmallestStep = 0.001;
  if (const std::scoped_lock lock(mutex_); names_ != wanted_ && !wanted_.empty()) {
    names_ = wanted_;
    canvas_ = std::make_shared<Canvas>(*settings_.size, names_.size(), settings_.columns);
    std::erase_if(joined_, [&](const auto& source) { return std::ranges::count(names_, source.first) == 0; });
    for (const std::string& name : names_) joined_.try_emplace(name, next_.time);
  }
  const auto name = std::ranges::find(names_, drawn.source);
  if (name == names_.end()) return;
  const double time = next_.live ? steady_seconds() - start_ : joined_[drawn.source] + drawn.time;
  if (next_.live ? fresh_.contains(drawn.source) : time >= next_.time + kSmallestStep) {
    if (!fresh_.empty()) emit();
    next_.time = std::max(next_.time + kSmallestStep, time);
  }
  if (!next_.live) start_ = steady_seconds() - next_.time;
  canvas_->place(*drawn.picture, static_cast<int>(name - names_.begin()));
  fresh_.insert(drawn.source);
  next_.fps = std::max(next_.fps, drawn.fps);
  next_.live |= drawn.live;
}

void Tiles::emit() {
  next_.picture = {canvas_, &canvas_->picture()};
  video_.show(next_);
  fresh_.clear();
}

}  // namespace lobula::stream
