// lobula-serve, which `lobula serve` starts.
#include <unistd.h>

#include <algorithm>
#include <future>

#include "lobula/machine.h"
#include "serve/grpc/server.h"
#include "serve/http/routes.h"
#include "serve/models/placement.h"
#include "service/process.h"

namespace lobula::serve {
namespace {

constexpr unsigned kMostHttpThreads = 8;

http::ServerOptions listening_at(const Endpoint& endpoint, std::string_view flag, unsigned threads,
                                 const Options& options) {
  return {.endpoint = endpoint,
          .endpoint_settings = fmt::format("--host or {}", flag),
          .threads = threads,
          .max_connections = options.max_connections,
          .connections_advice = ", or raise --max-connections",
          .advised_body_limit = options.max_body_bytes,
          .body_advice = "; send less at once, or raise --max-body-bytes",
          .client_timeout = options.client_timeout};
}

struct Servers {
  explicit Servers(Service& service) {
    const Options& options = service.options;
    Budget& budget = service.resources.budget;
    const unsigned threads =
        options.http_threads > 0 ? options.http_threads : std::clamp(usable_cores() / 2, 1U, kMostHttpThreads);
    if (options.http.enabled)
      http.emplace(listening_at(options.http, "--http-port", threads, options), budget,
                   http::inference_routes(service));
    if (options.grpc.enabled) grpc.emplace(service);
    if (options.metrics.enabled)
      metrics.emplace(listening_at(options.metrics, "--metrics-port", 1, options), budget,
                      http::metrics_route(service));
    if (http) log(Level::Info, fmt::format("HTTP is at {}/", http->url()));
    if (grpc) log(Level::Info, fmt::format("gRPC is at {}", grpc->address()));
    if (metrics) log(Level::Info, fmt::format("Metrics are at {}/metrics", metrics->url()));
  }

  bool drain(Clock::time_point deadline) {
    std::future<bool> calls = std::async(std::launch::async, [&] { return !grpc || grpc->drain(deadline); });
    const bool requests = !http || http->drain(deadline);
    return calls.get() && requests;
  }

  std::optional<http::Server> http;
  std::optional<rpc::Server> grpc;
  std::optional<http::Server> metrics;
};

void keep_models_loaded(Service& service, std::atomic<int>& status) {
  const Options& options = service.options;
  if (options.model.device == "auto") log(Level::Info, "By default, models run on " + describe_automatic_devices());
  if (!service.repository.load_first_models() && options.exit_on_error) {
    log(Level::Error, "A model did not load, and --exit-on-error is set");
    status = kFailure;
    kill(getpid(), SIGTERM);
    return;
  }
  const std::size_t count = service.repository.loaded().size();
  log(Level::Info, fmt::format("Started, with {} model{}", count, count == 1 ? "" : "s"));
  while (options.control == Control::Poll) {
    std::this_thread::sleep_for(options.poll_interval);
    service.repository.poll();
  }
}

/// The process ends without destructors, because a load that is under way cannot be interrupted.
[[noreturn]] void serve(const Options& options) {
  configure_log(options.log);
  const sigset_t signals = block_stop_signals();
  allow_more_descriptors();
  log(Level::Info, fmt::format("Lobula {}", version()));
  for (const std::string& flag : options.ignored) log(Level::Warning, fmt::format("{} has no effect here", flag));

  Service service(options);
  Servers servers(service);
  std::atomic<int> status = kSuccess;
  std::thread(keep_models_loaded, std::ref(service), std::ref(status)).detach();

  int signal = 0;
  sigwait(&signals, &signal);
  log(Level::Info, "Stopping, once the requests in flight have their answers");
  service.draining = true;
  std::thread([&] {
    sigwait(&signals, &signal);  // A second signal does not wait.
    std::_Exit(kFailure);
  }).detach();
  if (!servers.drain(Clock::now() + options.exit_timeout)) {
    log(Level::Error, "Some requests had no answer within --exit-timeout-secs");
    status = kFailure;
  }
  std::_Exit(status);
}

}  // namespace
}  // namespace lobula::serve

int main(int argc, char** argv) {
  using namespace lobula::serve;
  std::optional<Options> options;
  try {
    options = parse_flags(argc, argv);
    if (!options) return kSuccess;
    serve(*options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "lobula: {}\n{}", error.what(), options ? "" : "See `lobula serve --help`.\n");
  }
  return options ? kFailure : kWrongUsage;
}
