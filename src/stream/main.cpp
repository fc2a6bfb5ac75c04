// lobula-stream, which `lobula stream` starts.
#include <gst/gst.h>
#include <malloc.h>

#include <algorithm>
#include <utility>

#include "service/process.h"
#include "stream/flags.h"
#include "stream/outputs/json_lines.h"
#include "stream/outputs/web.h"
#include "stream/pipeline.h"
#include "stream/reporting/reporting.h"

namespace lobula::stream {
namespace {

using service::kFailure;

std::atomic<bool> running = false;
std::atomic<bool> interrupted = false;

/// The first signal lets the files close. One during the start, or a later one, ends the program at once.
void watch_signals() {
  std::thread([signals = service::block_stop_signals()] {
    int signal = 0;
    sigwait(&signals, &signal);
    interrupted = true;
    // `timeout` sends its signal twice.
    for (const double first = steady_seconds(); running && steady_seconds() < first + 1;) sigwait(&signals, &signal);
    std::_Exit(kFailure);
  }).detach();
}

class Timer {
 public:
  /// With a period of 0 it is never due.
  explicit Timer(double period) : period_(period) {}

  double elapsed() const { return steady_seconds() - start_; }
  bool is_due() const { return period_ > 0 && elapsed() >= period_; }
  void restart() { start_ = steady_seconds(); }

 private:
  double period_;
  double start_ = steady_seconds();
};

/// Each source's rate since the status `before`.
void log_rates(const Status& now, const Status& before, double seconds) {
  for (const SourceStatus& source : now.sources) {
    const auto found = std::ranges::find(before.sources, source.name, &SourceStatus::name);
    const SourceStatus past = found == before.sources.end() ? SourceStatus{} : *found;
    const std::int64_t frames = source.analysed - past.analysed;
    say(Level::Info, "Source {}: {} frames in {:.2f} s, {:.1f} fps; {} inferred, {} dropped", source.name, frames,
        seconds, static_cast<double>(frames) / seconds, source.inferred - past.inferred, source.dropped - past.dropped);
  }
}

void keep_running(Pipeline& pipeline, const Settings& settings) {
  Timer report(settings.report_every);
  Timer restart(settings.restart_every);
  Timer tidying(5);
  Status reported;
  while (!interrupted && !pipeline.has_ended()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (tidying.is_due()) {
      malloc_trim(0);  // Each reconnection's new threads leave free pages in another of glibc's arenas.
      tidying.restart();
    }
    if (report.is_due()) {
      const Status before = std::exchange(reported, pipeline.status());
      log_rates(reported, before, report.elapsed());
      report.restart();
    }
    if (!restart.is_due()) continue;
    try {
      pipeline.restart_inference();
    } catch (const std::exception& error) {
      say(Level::Warning, "the model cannot be loaded again, so the old one goes on: {}", error.what());
    }
    restart.restart();
  }
}

int run(const Settings& settings) {
  service::allow_more_descriptors();
  gst_init(nullptr, nullptr);
  Pipeline pipeline(settings);
  std::optional<JsonLines> lines;
  if (settings.json) lines.emplace(*settings.json, pipeline);
  std::shared_ptr<void> web;
  std::shared_ptr<void> reporting;
  const std::shared_ptr<void> finisher(nullptr, [&](void* /*nothing*/) { pipeline.finish(); });  // Before those end.
  if (settings.http_port) web = serve_web(settings, pipeline);
  reporting = start_reporting(settings, pipeline);
  const Timer whole(0);
  running = true;
  pipeline.start();
  keep_running(pipeline, settings);
  const double seconds = whole.elapsed();
  const bool succeeded = pipeline.finish();
  if (lines && succeeded) lines->close();
  log_rates(pipeline.status(), {}, seconds);
  return succeeded ? service::kSuccess : kFailure;
}

}  // namespace
}  // namespace lobula::stream

int main(int argc, char** argv) {
  using namespace lobula::stream;
  watch_signals();
  std::optional<Settings> settings;
  try {
    settings = read_command_line(argc, argv);
    return settings ? run(*settings) : lobula::service::kSuccess;
  } catch (const std::exception& error) {
    fmt::print(stderr, "lobula: {}\n{}", without_password(error.what()),
               settings ? "" : "See `lobula stream --help`.\n");
    const bool is_wrong_setting = dynamic_cast<const lobula::InputError*>(&error) != nullptr &&
                                  dynamic_cast<const UnusableSource*>(&error) == nullptr;
    return !settings || is_wrong_setting ? lobula::service::kWrongUsage : kFailure;
  }
}
