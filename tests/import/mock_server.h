#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace lobula::test {

/// An HTTP server on a free port of the loopback interface. A path with no answer gets 404.
class MockServer {
 public:
  MockServer();
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer();

  const std::string& url() const { return url_; }
  /// `headers` are lines that end in CRLF. A Content-Length among them stands in for the true one.
  void answer(const std::string& path, const std::string& body, int status = 200, const std::string& headers = "");
  /// The head of each request so far.
  std::vector<std::string> requests() const;
  /// Refuses connections from now on.
  void stop();

 private:
  void serve(int connection);

  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> answers_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace lobula::test
