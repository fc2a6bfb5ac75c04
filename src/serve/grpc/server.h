#pragma once

#include "serve/service.h"

namespace lobula::serve::rpc {

/// inference.GRPCInferenceService, and gRPC's own health check.
class Server {
 public:
  /// Listens at once, or throws.
  explicit Server(Service& service);
  ~Server();

  /// Such as "127.0.0.1:8001".
  const std::string& address() const;
  /// Stops listening, and waits until every request has its answer. False if the deadline came first.
  bool drain(Clock::time_point deadline);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lobula::serve::rpc
