#pragma once

#include <chrono>

#include "serve/http/message.h"
#include "serve/options.h"

namespace lobula::serve::http {

struct Handler {
  /// Sees a request before its body is read. It throws to refuse it, or gives the most bytes that the body may have.
  std::function<std::size_t(const Request&)> screen;
  /// It either throws or replies. It must be quick, since other connections share its thread.
  std::function<void(const std::shared_ptr<Request>&, const Reply&)> handle;
};

/// HTTP/1.1, with or without TLS, within the options' limits on connections and slow clients.
class Server {
 public:
  /// Listens at once, or throws. `flag` is the one that sets the port.
  Server(const Endpoint& endpoint, std::string_view flag, const Options& options, unsigned threads, Budget& budget,
         Handler handler);
  ~Server();

  /// Such as "http://127.0.0.1:8000".
  const std::string& url() const;
  /// Stops listening, and waits until every request has its answer. False if the deadline came first.
  bool drain(std::chrono::steady_clock::time_point deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lobula::serve::http
