#pragma once

#include "service/http/message.h"

namespace lobula::service::http {

/// Live pictures for any number of viewers. Each gets the newest whenever it is ready for one, so a slow viewer skips
/// pictures, and holds up neither the publisher nor the others. Any thread may use it. Its destruction ends the
/// responses.
class MjpegFeed {
 public:
  MjpegFeed();
  MjpegFeed(const MjpegFeed&) = delete;
  MjpegFeed& operator=(const MjpegFeed&) = delete;
  ~MjpegFeed();

  /// While there are none, pictures need not be made.
  std::size_t viewers() const;
  void publish(std::span<const std::byte> jpeg);
  /// A response that lasts until its client leaves.
  Response watch();

 private:
  struct State;
  class Viewer;
  std::shared_ptr<State> state_;
};

}  // namespace lobula::service::http
