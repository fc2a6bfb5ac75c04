#include "stream/reporting/uplink.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "service/failure.h"
#include "service/log.h"
#include "service/text.h"

namespace lobula::stream {
namespace {

namespace mqtt = service::mqtt;

constexpr std::int64_t kMostUnconfirmed = 64;
constexpr double kRetrySeconds = 5;

std::filesystem::path default_outbox(const std::string& device) {
  const std::string name = fmt::format("outbox-{}.db", service::percent_encoded(device));
  // The first is systemd's.
  for (const auto& [variable, folder] :
       {std::pair{"STATE_DIRECTORY", ""}, {"XDG_STATE_HOME", "lobula"}, {"HOME", ".local/state/lobula"}})
    if (const char* root = std::getenv(variable); root != nullptr && *root != '\0')
      return std::filesystem::path(root) / folder / name;
  service::reject("MQTT: events have no folder to wait in; set XDG_STATE_HOME, or name an outbox");
}

mqtt::Options client_options(const MqttSettings& settings, const std::string& device, std::vector<std::string> topics) {
  return {.host = settings.host,
          .port = settings.port,
          .client_id = device,
          .user = settings.user,
          .password = settings.password,
          .tls = settings.tls || !settings.ca_file.empty(),
          .authority = settings.ca_file,
          .topics = std::move(topics)};
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

Uplink::Uplink(const MqttSettings& settings, std::vector<std::string> subscriptions, Listener listener)
    : device_(settings.device.empty() ? host_name() : settings.device),
      file_(settings.outbox.empty() ? default_outbox(device_) : settings.outbox),
      listener_(std::move(listener)),
      client_(client_options(settings, device_, std::move(subscriptions)),
              {.connected =
                   [this] {
                     last_sent_ = unconfirmed_ = 0;
                     outbox_.write();  // What the last connection delivered need not go again.
                     listener_.connected();
                   },
               .received =
                   [this](std::span<const mqtt::Message> messages) {
                     for (const mqtt::Message& message : messages) listener_.received(message);
                   },
               .turn = [this] { send_stored(); }}),
      outbox_(file_),
      writer_(kRetrySeconds, [this] {
        outbox_.write();
        client_.wake();
      }) {}

Uplink::~Uplink() {
  stop();
  const auto [left, lost] = outbox_.written_and_not();
  if (left > 0)
    log(service::Level::Warning, fmt::format("MQTT: {} unsent in {}, to go at the next start", left, file_.string()));
  if (lost > 0) log(service::Level::Error, fmt::format("MQTT: {} lost, being neither sent nor written", lost));
}

void Uplink::start() { client_.start(); }

void Uplink::stop() {
  outbox_.write();
  client_.stop();
  outbox_.write();
}

mqtt::Message Uplink::message(const std::string& topic, std::string_view object) const {
  return {topic, fmt::format(R"({{"device_id":{},{})", service::json_string(device_), object.substr(1))};
}

void Uplink::store(const std::string& topic, std::string_view object) {
  outbox_.add(message(topic, object));
  writer_.poke();
}

void Uplink::send(const std::string& topic, std::string_view object) { client_.publish(message(topic, object)); }

void Uplink::send_stored() {
  for (Outbox::Entry& entry : outbox_.after(last_sent_, kMostUnconfirmed - unconfirmed_)) {
    const auto confirmed = [this, id = entry.id] {
      --unconfirmed_;
      outbox_.remove(id);
      writer_.poke();
    };
    if (!client_.publish(std::move(entry.message), confirmed)) return;
    last_sent_ = entry.id;
    ++unconfirmed_;
  }
}

}  // namespace lobula::stream
