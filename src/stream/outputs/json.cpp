#include "stream/outputs/json.h"

#include <fmt/format.h>

#include <array>

#include "cli/json.h"
#include "service/text.h"

namespace lobula::stream {
namespace {

using service::json_string;

template <class Items, class Write>
std::string list(const Items& items, Write write) {
  std::string text = "[";
  for (const auto& item : items) text += (text.size() > 1 ? "," : "") + write(item);
  return text + ']';
}

template <class Number>
std::string or_null(const std::optional<Number>& number) {
  return number ? fmt::to_string(*number) : "null";
}

std::string label_json(const ClassScore& label) {
  return fmt::format(R"({{"class_id":{},"name":{},"score":{:.4f}}})", label.class_id, json_string(label.name),
                     label.score);
}

std::string visit_json(const ZoneVisit& visit) {
  return fmt::format(R"({{"name":{},"dwell":{:.3f}}})", json_string(visit.zone), visit.dwell);
}

std::string region_json(const Region& region) {
  return fmt::format(R"({{"kind":"{}","name":{},"count":{},"alerting":{}}})",
                     region.kind == Region::Kind::Zone ? "zone" : "line", json_string(region.name), region.count,
                     region.alerting);
}

/// Each begins with a comma.
std::string analysis_fields(const Object& object) {
  std::string text = R"(,"track_id":)" + or_null(object.track_id);
  if (!object.labels.empty()) text += R"(,"labels":)" + list(object.labels, label_json);
  if (object.vote)
    text += fmt::format(R"(,"vote":{{"name":{},"sum":{}}})", json_string(object.vote->name), object.vote->sum);
  if (!object.zones.empty()) text += R"(,"zones":)" + list(object.zones, visit_json);
  return text;
}

std::string source_json(const SourceStatus& source) {
  constexpr std::array kStates{"connecting", "running", "down", "ended", "failed"};
  return fmt::format(R"({{"name":{},"address":{},"state":"{}","live":{},"problem":{},"decoder":{},"width":{},)"
                     R"("height":{},"decoded":{},"dropped":{},"analysed":{},"inferred":{},"failures":{}}})",
                     json_string(source.name), json_string(source.address),
                     kStates.at(static_cast<std::size_t>(source.state)), source.live, json_string(source.problem),
                     json_string(source.decoder), source.size.width, source.size.height, source.decoded, source.dropped,
                     source.analysed, source.inferred, source.failures);
}

}  // namespace

std::string to_json(const Event& event) {
  return fmt::format(R"({{"kind":{},"source":{},"time":{:.3f},"timestamp":{:.3f},"name":{},"detail":{},)"
                     R"("track_id":{},"value":{},"alert":{}}})",
                     json_string(event.kind), json_string(event.source), event.time, event.timestamp,
                     json_string(event.name), json_string(event.detail), or_null(event.track_id), or_null(event.value),
                     event.alert);
}

std::string to_json(const Frame& frame) {
  Result shown = frame.result;
  shown.detections.clear();
  for (const Object& object : frame.objects) shown.detections.push_back(object.detection);
  std::vector<std::string> results = cli::each_to_json(shown);
  for (std::size_t i = 0; i < frame.objects.size(); ++i)
    results[i].insert(results[i].size() - 1, analysis_fields(frame.objects[i]));
  return fmt::format(R"({{"source":{},"frame":{},"time":{:.3f},"timestamp":{:.3f},"width":{},"height":{},)"
                     R"("inferred":{},"results":[{}],"truncated":{},"regions":{},"events":{}}})",
                     json_string(frame.source), frame.number, frame.time, frame.timestamp, frame.picture.width,
                     frame.picture.height, frame.inferred, fmt::join(results, ","), shown.truncated,
                     list(frame.regions, region_json),
                     list(frame.events, [](const Event& event) { return to_json(event); }));
}

std::string to_json(const Status& status) {
  return fmt::format(R"({{"inference_runtime":{:.3f},"rtsp_port":{},"open_chunks":{},"kept_chunks":{},"sources":{}}})",
                     status.inference_runtime, or_null(status.rtsp_port), status.open_chunks, status.kept_chunks,
                     list(status.sources, source_json));
}

}  // namespace lobula::stream
