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

/// A picture goes out when a source would replace a frame of its own that has not been shown.
void Tiles::place(const Drawn& drawn) {
  if (const auto last = fresh_.find(drawn.source); last != fresh_.end()) {
    const double step = drawn.time - last->second;
    emit();
    next_.time = std::max(next_.time + 0.001, next_.live ? steady_seconds() - start_ : next_.time + step);
  }
  if (const std::scoped_lock lock(mutex_); names_ != wanted_ && !wanted_.empty()) {
    names_ = wanted_;
    canvas_ = std::make_shared<Canvas>(*settings_.size, names_.size(), settings_.columns);
  }
  const auto name = std::ranges::find(names_, drawn.source);
  if (name == names_.end()) return;
  if (!next_.live) start_ = steady_seconds() - next_.time;
  canvas_->place(*drawn.picture, static_cast<int>(name - names_.begin()));
  fresh_[drawn.source] = drawn.time;
  next_.fps = std::max(next_.fps, drawn.fps);
  next_.live |= drawn.live;
}

void Tiles::emit() {
  next_.picture = {canvas_, &canvas_->picture()};
  video_.show(next_);
  fresh_.clear();
}

}  // namespace lobula::stream
