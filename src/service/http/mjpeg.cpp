#include "service/http/mjpeg.h"

#include <mutex>

#include "service/text.h"

namespace lobula::service::http {

struct MjpegFeed::State {
  std::mutex mutex;
  std::vector<Viewer*> viewers;
  BodySource::Piece newest;
  std::uint64_t published = 0;
  bool ended = false;
};

class MjpegFeed::Viewer : public BodySource {
 public:
  explicit Viewer(std::shared_ptr<State> feed) : feed_(std::move(feed)) {
    const std::scoped_lock lock(feed_->mutex);
    feed_->viewers.push_back(this);
  }
  ~Viewer() override {
    const std::scoped_lock lock(feed_->mutex);
    std::erase(feed_->viewers, this);
    if (feed_->viewers.empty()) feed_->newest.reset();  // It would be stale by the next viewer's time.
  }

  std::optional<std::uint64_t> size() const override { return std::nullopt; }

  void next(Deliver deliver) override {
    if (!std::exchange(begun_, true)) return deliver(std::make_shared<std::string>("--frame\r\n"));
    const std::scoped_lock lock(feed_->mutex);
    waiting_ = std::move(deliver);
    catch_up();
  }

  /// Under the feed's mutex.
  void catch_up() {
    if (!waiting_ || !(feed_->ended || (feed_->newest && seen_ < feed_->published))) return;
    seen_ = feed_->published;
    std::exchange(waiting_, nullptr)(feed_->ended ? nullptr : feed_->newest);
  }

 private:
  std::shared_ptr<State> feed_;
  Deliver waiting_;
  std::uint64_t seen_ = 0;
  bool begun_ = false;
};

MjpegFeed::MjpegFeed() : state_(std::make_shared<State>()) {}

MjpegFeed::~MjpegFeed() {
  const std::scoped_lock lock(state_->mutex);
  state_->ended = true;
  for (Viewer* viewer : state_->viewers) viewer->catch_up();
}

std::size_t MjpegFeed::viewers() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->viewers.size();
}

void MjpegFeed::publish(std::span<const std::byte> jpeg) {
  // A part ends with the boundary, because a browser shows a picture only once it has seen that.
  auto part = std::make_shared<const std::string>(fmt::format(
      "Content-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n{}\r\n--frame\r\n", jpeg.size(), as_text(jpeg)));
  const std::scoped_lock lock(state_->mutex);
  if (state_->viewers.empty()) return;
  state_->newest = std::move(part);
  ++state_->published;
  for (Viewer* viewer : state_->viewers) viewer->catch_up();
}

Response MjpegFeed::watch() {
  return {.type = "multipart/x-mixed-replace; boundary=frame",
          .headers = {{"Cache-Control", "no-store"}},
          .source = std::make_shared<Viewer>(state_)};
}

}  // namespace lobula::service::http
