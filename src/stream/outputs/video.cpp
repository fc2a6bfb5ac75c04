#include "stream/outputs/video.h"

#include <algorithm>
#include <utility>

#include "service/text.h"
#include "stream/common.h"
#include "stream/outputs/window.h"

namespace lobula::stream {
namespace {

constexpr double kRestAfterFailure = 10;

/// Encoders take no odd sides, and none that are tiny.
Size encodable(Size size) { return {std::max(16, size.width / 2 * 2), std::max(16, size.height / 2 * 2)}; }

}  // namespace

Video::Video(const VideoSettings& settings, std::string title, Outputs outputs)
    : settings_(settings), title_(std::move(title)), outputs_(std::move(outputs)) {
  if (settings.size) size_ = encodable(*settings.size);
}

bool Video::has_listener() const {
  return std::ranges::any_of(outputs_.sinks, [](const auto& sink) { return sink->is_listening(); });
}

bool Video::is_watched() const { return outputs_.window || mjpeg_.viewers() > 0 || has_listener(); }

double Video::scale_for(Size size) const { return size_ ? scale_to_fit(size, *size_) : 1; }

const Picture& Video::fit(const Drawn& drawn) {
  const Picture& picture = *drawn.picture;
  const Size size{picture.width(), picture.height()};
  if (!size_) size_ = encodable(size);
  if (size == *size_) return picture;
  if (!canvas_) canvas_.emplace(*size_);
  canvas_->place(picture);
  return canvas_->picture();
}

void Video::show(const Drawn& drawn) {
  if (drawn.live) clock_offset_ = drawn.time - steady_seconds();
  if (steady_seconds() < resumes_at_) return;
  guard([&] {
    const Picture& picture = fit(drawn);
    if (mjpeg_.viewers() > 0) mjpeg_.publish(service::as_bytes(encode_picture(picture, ".jpg")));
    if (outputs_.window) show_in_window(picture);
    encode(picture, drawn);
  });
}

void Video::show_in_window(const Picture& picture) {
  try {
    if (!window_) window_.emplace(describe_window(), GST_VIDEO_FORMAT_BGRx, *size_, 30);
    window_->push(picture);
    window_was_open_ = true;
  } catch (const Error& error) {
    outputs_.window = false;
    window_.reset();
    say(window_was_open_ ? Level::Info : Level::Error, "{}: {}",
        window_was_open_ ? "The window has closed" : "the window cannot be opened", error.what());
    if (!window_was_open_) outputs_.on_failure();
    outputs_.on_window_closed();
  }
}

void Video::encode(const Picture& picture, const Drawn& drawn) {
  if (!has_listener()) return encoder_.reset();
  if (!encoder_) {
    encoder_.emplace(settings_, drawn.fps, std::exchange(has_encoded_, true) ? "" : title_);
    has_keyframe_ = false;
  }
  bool as_keyframe = false;
  for (const auto& sink : outputs_.sinks) as_keyframe |= sink->wants_keyframe();
  encoder_->push(picture, drawn.time, as_keyframe);
  deliver(encoder_->take());
}

void Video::deliver(const std::vector<Packet>& packets) {
  for (const Packet& packet : packets) {
    has_keyframe_ |= packet.is_key();
    if (has_keyframe_)
      for (const auto& sink : outputs_.sinks) sink->write(packet);
  }
}

void Video::idle() {
  guard([&] {
    if (!has_listener()) encoder_.reset();
    if (encoder_) deliver(encoder_->take());
    if (clock_offset_)
      for (const auto& sink : outputs_.sinks) sink->idle(steady_seconds() + *clock_offset_);
  });
}

void Video::finish() {
  guard([&] {
    if (encoder_) deliver(encoder_->finish());
  });
  encoder_.reset();
  window_.reset();
  for (const auto& sink : outputs_.sinks) sink->finish();
}

void Video::guard(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    say(Level::Error, "the {} cannot be made: {}", title_, error.what());
    encoder_.reset();
    for (const auto& sink : outputs_.sinks) sink->finish();
    resumes_at_ = steady_seconds() + kRestAfterFailure;
    outputs_.on_failure();
  }
}

}  // namespace lobula::stream
