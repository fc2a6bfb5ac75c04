#include "import/mock_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fail.h"

namespace lobula::test {

MockServer::MockServer() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || listen(listener_, 8) != 0 || getsockname(listener_, generic, &size) != 0)
    throw Error("cannot listen on the loopback interface");
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0; close(connection))
      serve(connection);
  });
}

MockServer::~MockServer() {
  stop();
  close(listener_);
}

void MockServer::answer(const std::string& path, const std::string& body, int status, const std::string& headers) {
  const bool has_length = headers.find("Content-Length") != std::string::npos;
  const std::string length = has_length ? "" : fmt::format("Content-Length: {}\r\n", body.size());
  const std::lock_guard lock(mutex_);
  answers_[path] = fmt::format("HTTP/1.1 {} \r\nConnection: close\r\n{}{}\r\n{}", status, headers, length, body);
}

std::vector<std::string> MockServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

void MockServer::stop() {
  shutdown(listener_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

void MockServer::serve(int connection) {
  std::string request;
  for (char byte = 0; !request.ends_with("\r\n\r\n"); request += byte)
    if (read(connection, &byte, 1) != 1) return;
  const std::size_t start = request.find(' ') + 1;
  const std::string path = request.substr(start, request.find(' ', start) - start);
  std::string reply = "HTTP/1.1 404 \r\nContent-Length: 0\r\n\r\n";
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    if (answers_.contains(path)) reply = answers_[path];
  }
  send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
}

}  // namespace lobula::test
