#include "stream/reporting/reporting.h"

#include "service/telemetry/topics.h"
#include "service/text.h"
#include "stream/common.h"
#include "stream/outputs/json.h"
#include "stream/reporting/maskcam.h"

namespace lobula::stream {
namespace {

namespace topics = service::topics;
using service::json_string;

/// The host by which others reach this device's ports.
std::string public_host(const Settings& settings) {
  if (settings.maskcam && !settings.maskcam->device_address.empty()) return settings.maskcam->device_address;
  const std::string address = service::checked_address(settings.host);
  return address == "0.0.0.0" || address == "::" ? host_name() : address;
}

class Reporting {
 public:
  Reporting(Settings settings, Controls& controls)
      : settings_(std::move(settings)), host_(public_host(settings_)), controls_(controls) {
    if (settings_.mqtt) {
      service::mqtt::check_topic(settings_.mqtt->topic);
      uplink_.emplace(
          *settings_.mqtt, settings_.maskcam ? std::vector<std::string>{topics::kCommands} : std::vector<std::string>{},
          Uplink::Listener{[this] { on_connection(); }, [this](const auto& message) { on_message(message); }});
    }
    if (settings_.maskcam) maskcam_.emplace(settings_, controls, uplink_ ? &*uplink_ : nullptr);
    if (uplink_) news_.emplace(topics::kHealthSeconds, [this] { send_news(); });
    Observer observer;
    if (maskcam_) observer.on_frame = [this](const Frame& frame) { maskcam_->count(frame); };
    if (uplink_) observer.on_event = [this](const Event& event) { on_event(event); };
    observation_ = controls.observe(std::move(observer));
    if (uplink_) uplink_->start();
  }

  ~Reporting() {
    observation_.reset();
    if (!uplink_) return;
    is_running_ = false;
    send_news();
    uplink_->stop();
  }

 private:
  void on_connection() {
    if (maskcam_) maskcam_->say_hello();
    news_->poke();
  }

  void on_message(const service::mqtt::Message& message) {
    if (maskcam_) maskcam_->take_command(message);
  }

  void on_event(const Event& event) {
    if (event.kind != MaskCam::kAlert) uplink_->store(settings_.mqtt->topic, to_json(event));
    if (event.kind == "clip_saved") has_new_files_ = true;
    if (event.kind == "clip_saved" || event.kind == "source_up" || event.kind == "source_down") news_->poke();
  }

  void send_news() {
    const std::scoped_lock lock(news_mutex_);  // The last word must be that it has stopped.
    if (maskcam_ && has_new_files_.exchange(false)) maskcam_->send_file_list();
    uplink_->send(settings_.mqtt->topic + topics::kHealthSuffix, health());
  }

  std::string link(std::string_view scheme, std::optional<int> port, std::string_view path) const {
    if (!port) return "null";
    return json_string(fmt::format("{}://{}{}", scheme, service::Endpoint{.address = host_}.with_port(*port), path));
  }

  std::string health() const {
    const Status status = controls_.status();
    return fmt::format(
        R"({{"running":{},"description":{},"takes_commands":{},"needs_token":{},"http":{},"rtsp":{},"files":{},)"
        R"("status":{}}})",
        is_running_.load(), json_string(settings_.mqtt->description), maskcam_.has_value(), !settings_.token.empty(),
        link("http", status.http_port, ""), link("rtsp", status.rtsp_port, settings_.rtsp ? settings_.rtsp->path : ""),
        link("http", maskcam_ ? maskcam_->file_server_port() : std::nullopt, ""), to_json(status));
  }

  const Settings settings_;
  const std::string host_;
  Controls& controls_;
  std::atomic<bool> is_running_ = true;
  std::atomic<bool> has_new_files_ = false;
  std::mutex news_mutex_;
  std::optional<Uplink> uplink_;
  std::optional<MaskCam> maskcam_;
  std::optional<Ticker> news_;
  std::shared_ptr<void> observation_;
};

}  // namespace

std::shared_ptr<void> start_reporting(const Settings& settings, Controls& controls) {
  return settings.mqtt || settings.maskcam ? std::make_shared<Reporting>(settings, controls) : nullptr;
}

}  // namespace lobula::stream
