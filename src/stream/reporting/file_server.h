#pragma once

#include "service/http/server.h"

namespace lobula::stream {

/// The names of the videos in a folder, sorted. Of very many, only the last are given.
std::vector<std::string> saved_videos(const std::filesystem::path& folder);

/// Lists a folder's videos at /, and gives each at /NAME. It gives no other kind of file.
class FileServer {
 public:
  /// Throws if it cannot listen.
  FileServer(const std::filesystem::path& folder, const service::Endpoint& endpoint, const std::string& token);

  const std::string& url() const { return server_.url(); }
  int port() const { return server_.port(); }

 private:
  service::Budget budget_{0};  ///< No request has a body.
  service::http::Server server_;
};

}  // namespace lobula::stream
