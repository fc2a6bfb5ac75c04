// lobula-hub, which `lobula hub` starts.
#include "hub/options.h"
#include "hub/routes.h"
#include "service/log.h"
#include "service/process.h"

namespace lobula::hub {
namespace {

using service::Level;

constexpr Time kDay = 86'400 * kSecond;
constexpr std::size_t kRequestBytes = 64 << 20;

void forget_old(const Options& options) {
  try {
    if (options.keep_days > 0) Store(options.database).forget_before(now() - options.keep_days * kDay);
  } catch (const FileError& error) {
    log(Level::Error, fmt::format("Old statistics and events stay for now: {}", error.what()));
  }
}

/// It ends without destructors, since the server and the worker each hold the other's tasks.
[[noreturn]] void run(const Options& options) {
  const sigset_t signals = service::block_stop_signals();
  service::allow_more_descriptors();
  Collector collector(options.database, options.broker, options.topic);
  forget_old(options);
  Hub hub{options.token, collector, Store(options.database), Store(options.database)};
  service::Budget budget(kRequestBytes);
  service::http::Server server({.endpoint = options.http, .endpoint_settings = "--host or --port"}, budget,
                               routes(hub));
  log(Level::Info, fmt::format("The dashboard is at {}/, and the database is {}", server.url(),
                               absolute(options.database).string()));

  constexpr timespec kHour{.tv_sec = 3600};
  while (sigtimedwait(&signals, nullptr, &kHour) < 0) forget_old(options);
  server.drain(std::chrono::steady_clock::now() + std::chrono::seconds(5));
  collector.stop();
  hub.store.checkpoint();
  std::_Exit(service::kSuccess);
}

}  // namespace
}  // namespace lobula::hub

int main(int argc, char** argv) {
  std::optional<lobula::hub::Options> options;
  try {
    options = lobula::hub::parse_flags(argc, argv);
    if (!options) return lobula::service::kSuccess;
    lobula::hub::run(*options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "lobula: {}\n{}", error.what(), options ? "" : "See `lobula hub --help`.\n");
  }
  return options ? lobula::service::kFailure : lobula::service::kWrongUsage;
}
