#include "stream/outputs/channel.h"

#include <utility>

#include "stream/outputs/drawing.h"

namespace lobula::stream {
namespace {

constexpr std::size_t kWaitingFrames = 8;

Video::Outputs with_sinks(Video::Outputs outputs, const Channel::Parts& parts) {
  for (const auto& sink : std::initializer_list<std::shared_ptr<Sink>>{parts.clips, parts.chunks, parts.rtsp})
    if (sink) outputs.sinks.push_back(sink);
  return outputs;
}

}  // namespace

Channel::Channel(const VideoSettings& settings, ClassSet blurred, std::string source, Video::Outputs outputs,
                 Parts parts)
    : settings_(settings),
      blurred_(std::move(blurred)),
      source_(std::move(source)),
      parts_(std::move(parts)),
      video_(settings, "video of source " + source_, with_sinks(std::move(outputs), parts_)) {
  thread_.emplace(kWaitingFrames, [this](const Frame* frame) { frame != nullptr ? draw(*frame) : video_.idle(); });
}

void Channel::show(const Frame& frame) {
  time_ = frame.time;
  const std::scoped_lock lock(mutex_);
  if (thread_ && thread_->put(frame, frame.live) && !std::exchange(has_dropped_, true))
    say(Level::Warning, "the video of source {} does not keep up, and misses some frames; its analysis does not",
        source_);
}

void Channel::draw(const Frame& frame) {
  const bool is_tiled = parts_.tiles && parts_.tiles->is_watched();
  if (!video_.is_watched()) video_.idle();
  if (!video_.is_watched() && !is_tiled) return;
  try {
    const double scale = video_.scale_for({frame.picture.width, frame.picture.height});
    const Drawn drawn{source_, std::make_shared<Picture>(draw_frame(frame, settings_, blurred_, scale)), frame.time,
                      frame.fps, frame.live};
    if (is_tiled) parts_.tiles->show(drawn);
    if (video_.is_watched()) video_.show(drawn);
  } catch (const std::exception& error) {
    if (!std::exchange(has_failed_, true)) say(Level::Error, "source {} cannot be drawn: {}", source_, error.what());
  }
}

void Channel::keep_clip() {
  if (parts_.clips) parts_.clips->keep(time_);
}

void Channel::close() {
  const std::scoped_lock lock(mutex_);
  thread_.reset();
  video_.finish();
}

}  // namespace lobula::stream
