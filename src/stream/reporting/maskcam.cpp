#include "stream/reporting/maskcam.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "service/telemetry/topics.h"
#include "service/text.h"
#include "stream/common.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

namespace topics = service::topics;
using service::json_string;

constexpr double kShortestPeriod = 0.1;
constexpr std::string_view kNoAddress = "<device-address-not-configured>";
constexpr const char* kAbsent = "N/A";

/// As Python prints a timedelta.
std::string runtime_text(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  const std::int64_t days = whole / 86400;
  return fmt::format("{}{}:{:02}:{:02}", days == 0 ? "" : fmt::format("{} day{}, ", days, days == 1 ? "" : "s"),
                     whole / 3600 % 24, whole / 60 % 60, whole % 60);
}

std::string time_of_day() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  return fmt::format("{:02}:{:02}:{:02}", parts.tm_hour, parts.tm_min, parts.tm_sec);
}

std::string text_field(const nlohmann::json& object, const char* name) {
  const auto field = object.find(name);
  return field != object.end() && field->is_string() ? field->get<std::string>() : "";
}

std::filesystem::path saved_folder(const Settings& settings) {
  return settings.chunks ? settings.chunks->folder : settings.clips ? settings.clips->folder : "";
}

}  // namespace

MaskCam::MaskCam(const Settings& settings, Controls& controls, Uplink* uplink)
    : settings_(settings),
      controls_(controls),
      uplink_(uplink),
      folder_(saved_folder(settings)),
      port_(settings.maskcam->file_server_port) {
  const double period = settings.maskcam->statistics_period;
  if (!(period >= kShortestPeriod)) service::reject("statistics-period must be at least {} s", kShortestPeriod);
  if (settings.maskcam->file_server && !folder_.empty()) start_file_server();
  periods_.emplace(period, [this] { end_period(); });
}

void MaskCam::end_period() {
  const std::optional<People> people = tally_.take();
  if (!people) return;
  const bool alert = is_alert(*people, *settings_.maskcam);
  const double now = unix_seconds();
  if (uplink_ != nullptr)
    uplink_->store(
        alert ? topics::kAlerts : topics::kReports,
        fmt::format(R"({{"people_total":{},"people_with_mask":{},"people_without_mask":{},"timestamp":{:.6f}}})",
                    people->total, people->with_mask, people->without_mask, now));
  const std::string summary =
      fmt::format("{} in all, {} with a mask, {} without", people->total, people->with_mask, people->without_mask);
  say(Level::Info, "People: {}{}", summary, alert ? ": ALERT" : "");
  if (alert)
    controls_.raise(
        {.kind = std::string(kAlert), .timestamp = now, .detail = summary, .value = people->total, .alert = true});
}

void MaskCam::start_file_server() {
  if (folder_.empty()) service::reject("no videos are saved; start again with fileserver-enabled=1");
  serves_files_ = false;
  file_server_.emplace(folder_, service::Endpoint{.port = port_, .address = service::checked_address(settings_.host)},
                       settings_.token);
  file_server_began_ = steady_seconds();
  port_ = file_server_->port();
  serves_files_ = true;
  say(Level::Info, "Saved videos are at {}/", file_server_->url());
}

std::optional<int> MaskCam::file_server_port() const {
  return serves_files_ ? std::optional<int>(port_) : std::nullopt;
}

std::string MaskCam::address_with(int port) const {
  const std::string& address = settings_.maskcam->device_address;
  return service::Endpoint{.address = address.empty() ? std::string(kNoAddress) : address}.with_port(port);
}

void MaskCam::say_hello() {
  uplink_->send(topics::kHello, fmt::format(R"({{"description":{}}})", json_string(settings_.mqtt->description)));
  send_file_list();
}

void MaskCam::send_file_list() {
  std::string names;
  for (const std::string& name : saved_videos(folder_)) names += (names.empty() ? "" : ",") + json_string(name);
  uplink_->send(topics::kFiles, fmt::format(R"({{"file_server":{},"file_list":[{}]}})",
                                            json_string("http://" + address_with(port_)), names));
}

void MaskCam::take_command(const service::mqtt::Message& message) {
  // One that the broker retains would be obeyed again at every connection.
  if (message.retained || message.payload.size() > kLongestCommand) return;
  const auto object = nlohmann::json::parse(message.payload, nullptr, false);
  if (!object.is_object()) return say(Level::Warning, "MQTT: a command that is no JSON object is ignored");
  if (text_field(object, "device_id") != uplink_->device()) return;
  const std::string command = text_field(object, "command");
  if (std::ranges::find(topics::kCommandNames, command) == topics::kCommandNames.end())
    return say(Level::Warning, "MQTT: there is no command '{:.60}'", command);
  if (waiting_commands_ >= kMostWaitingCommands)
    return say(Level::Warning, "MQTT: {} is ignored, since {} commands wait", command, kMostWaitingCommands);
  ++waiting_commands_;
  commands_.post([this, command] {
    --waiting_commands_;
    say(Level::Info, "Command: {}", command);
    try {
      obey(command);
    } catch (const std::exception& error) {
      say(Level::Error, "{} failed: {}", command, error.what());
      return send_status(without_password(error.what()));
    }
    send_status("");
  });
}

void MaskCam::obey(const std::string& command) {
  if (command == "status_request") send_file_list();  // A hub that came later than the device has none.
  if (command == "streaming_start") controls_.start_rtsp();
  if (command == "streaming_stop") controls_.stop_rtsp();
  if (command == "inference_restart") controls_.restart_inference();
  if (command == "fileserver_restart") start_file_server();
  if (command == "save_file") {
    controls_.keep_chunks("");
    controls_.keep_clip("");
  }
}

void MaskCam::send_status(const std::string& error) {
  const Status status = controls_.status();
  const std::string& address = settings_.maskcam->device_address;
  uplink_->send(
      topics::kReplies,
      fmt::format(
          R"({{"inference_runtime":"{}","fileserver_runtime":"{}","streaming_address":{},"device_address":{},)"
          R"("save_current_files":"{}/{}","time":"{}"{}}})",
          runtime_text(status.inference_runtime),
          file_server_ ? runtime_text(steady_seconds() - file_server_began_) : kAbsent,
          json_string(status.rtsp_port ? "rtsp://" + address_with(*status.rtsp_port) + settings_.rtsp->path : kAbsent),
          address.empty() ? "null" : json_string(address), status.kept_chunks, status.open_chunks, time_of_day(),
          error.empty() ? "" : R"(,"error":)" + json_string(error)));
}

}  // namespace lobula::stream
