#pragma once

#include <chrono>

#include "service/access.h"
#include "service/http/message.h"

namespace lobula::service::http {

struct Handler {
  /// Sees a request before its body is read. It throws to refuse it, or gives the most bytes that the body may have.
  std::function<std::size_t(const Request&)> screen;
  /// It either throws or replies. It must be quick, since other connections share its thread.
  std::function<void(const std::shared_ptr<Request>&, const Reply&)> handle;
};

struct ServerOptions {
  Endpoint endpoint;
  std::string endpoint_settings;  ///< What to change if it cannot listen there, such as "--host or --port".
  unsigned threads = 1;
  std::size_t max_connections = 256;
  std::string connections_advice;      ///< Ends the refusal of a connection past that.
  std::size_t advised_body_limit = 0;  ///< The refusal of a body over this limit ends with the next.
  std::string body_advice;
  std::chrono::seconds client_timeout{10};
};

/// HTTP/1.1, with or without TLS, within the options' limits on connections and slow clients.
class Server {
 public:
  /// Listens at once, or throws. The budget must outlive it, and every reply must come before its destruction.
  Server(const ServerOptions& options, Budget& budget, Handler handler);
  ~Server();

  /// Such as "http://127.0.0.1:8000".
  const std::string& url() const;
  int port() const;
  /// Stops listening, and waits until every request has its answer, but not for endless ones. False if the deadline
  /// came first.
  bool drain(std::chrono::steady_clock::time_point deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lobula::service::http
