#pragma once

#include "stream/outputs/rtsp_feed.h"

namespace lobula::stream {

/// Throws LastingError for an element that the server would miss.
void check_rtsp_server(Codec codec);

/// Listens until it is destroyed, which disconnects the viewers. A token is the password of the user "lobula".
class RtspServer {
 public:
  /// Throws Error if the port is taken.
  RtspServer(const Settings& settings, int port);
  ~RtspServer();

  int port() const;
  void mount(const std::string& path, const std::shared_ptr<RtspFeed>& feed);
  void unmount(const std::string& path);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lobula::stream
