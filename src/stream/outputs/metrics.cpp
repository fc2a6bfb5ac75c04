#include "stream/outputs/metrics.h"

#include <algorithm>

#include "service/prometheus.h"
#include "stream/common.h"

namespace lobula::stream {

using service::prometheus::label;
using service::prometheus::Sample;

Metrics::Metrics(Controls& controls) : controls_(controls) {
  const auto on_frame = [this](const Frame& frame) {
    const std::scoped_lock lock(mutex_);
    Seen& seen = sources_[frame.source];
    seen.objects = frame.objects.size();
    seen.delay = unix_seconds() - frame.timestamp;
    seen.regions = frame.regions;
  };
  const auto on_event = [this](const Event& event) {
    const std::scoped_lock lock(mutex_);
    ++sources_[event.source].events[event.kind];
    sources_[event.source].alerts += event.alert ? 1 : 0;
  };
  observing_ = controls.observe({on_frame, on_event});
}

void Metrics::forget(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  sources_.erase(source);
}

std::string Metrics::text() {
  const Status status = controls_.status();
  const std::scoped_lock lock(mutex_);
  std::string text;
  const auto write = [&](std::string_view name, std::string_view help, const std::vector<Sample>& samples) {
    service::prometheus::write_family(text, fmt::format("lobula_stream_{}", name),
                                      name.ends_with("_total") ? "counter" : "gauge", help, samples);
  };
  const auto each = [&](std::string_view name, std::string_view help,
                        const std::function<double(const SourceStatus&)>& value) {
    std::vector<Sample> samples;
    for (const SourceStatus& source : status.sources) samples.push_back({label("source", source.name), value(source)});
    write(name, help, samples);
  };
  each("source_up", "1 while frames come",
       [](const auto& source) { return source.state == SourceStatus::State::Running; });
  each("source_failures_total", "Connections that failed or broke", &SourceStatus::failures);
  each("frames_decoded_total", "Frames that entered the pipeline", &SourceStatus::decoded);
  each("frames_dropped_total", "Frames of a live source that were too old", &SourceStatus::dropped);
  each("frames_analysed_total", "Frames that were tracked", &SourceStatus::analysed);
  each("frames_inferred_total", "Frames that the model saw", &SourceStatus::inferred);
  each("objects", "In the last frame", [&](const auto& source) { return sources_[source.name].objects; });
  each("delay_seconds", "From the last frame's decoding to its results",
       [&](const auto& source) { return sources_[source.name].delay; });

  std::vector<Sample> zones;
  std::vector<Sample> lines;
  std::vector<Sample> events;
  std::vector<Sample> alerts;
  for (const auto& [name, seen] : sources_) {
    const std::string source = label("source", name);
    for (const Region& region : seen.regions)
      (region.kind == Region::Kind::Zone ? zones : lines)
          .push_back({source + ',' + label("name", region.name), static_cast<double>(region.count)});
    for (const auto& [kind, count] : seen.events)
      events.push_back({source + ',' + label("kind", kind), static_cast<double>(count)});
    alerts.push_back({source, static_cast<double>(seen.alerts)});
  }
  write("zone_objects", "In a zone now", zones);
  write("line_crossings_total", "Of a line", lines);
  write("events_total", "Of each kind", events);
  write("alerts_total", "Events that are alerts", alerts);
  return text;
}

}  // namespace lobula::stream
