#include "hub/collector.h"

#include <algorithm>

#include "hub/limits.h"
#include "service/failure.h"
#include "service/log.h"
#include "service/telemetry/topics.h"
#include "service/text.h"

namespace lobula::hub {
namespace {

namespace mqtt = service::mqtt;
namespace topics = service::topics;

mqtt::Options subscribed(mqtt::Options options, std::string client_id, const std::string& events_topic) {
  mqtt::check_topic(events_topic);
  options.client_id = std::move(client_id);
  options.keep_session = true;
  options.topics = {topics::kHello,
                    topics::kReports,
                    topics::kAlerts,
                    topics::kFiles,
                    topics::kReplies,
                    events_topic,
                    events_topic + topics::kHealthSuffix};
  return options;
}

}  // namespace

Collector::Collector(const std::filesystem::path& database, mqtt::Options broker, std::string events_topic)
    : store_(database),
      events_topic_(std::move(events_topic)),
      client_(subscribed(std::move(broker), store_.client_id(), events_topic_),
              {.received = [this](std::span<const mqtt::Message> messages) { take_all(messages); }}) {
  client_.start();
}

void Collector::send_command(const std::string& device, const std::string& command) {
  if (std::ranges::find(topics::kCommandNames, command) == topics::kCommandNames.end()) {
    std::string names;
    for (const std::string_view name : topics::kCommandNames)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
    service::reject("there is no command '{}'; they are {}", command, names);
  }
  if (!client_.publish({topics::kCommands,
                        fmt::format(R"({{"device_id":{},"command":"{}"}})", service::json_string(device), command)}))
    refuse(service::Code::Unavailable, "the hub cannot reach its broker; try again once it can");
}

/// A message that is wrong is passed over. If the disk fails, the exception makes the broker send them all again.
void Collector::take_all(std::span<const mqtt::Message> messages) {
  const auto take_each = [&] {
    for (const mqtt::Message& message : messages) {
      try {
        take(message);
      } catch (const service::Refusal& refusal) {
        log(service::Level::Warning, fmt::format("A message on '{}' is ignored: {}", message.topic, refusal.what()));
      }
    }
  };
  try {
    store_.transaction(take_each);
  } catch (const FileError& error) {
    throw FileError(fmt::format("messages are left with it, since they cannot be stored: {}", error.what()));
  }
}

Device Collector::sender(const Fields& fields, const mqtt::Message& message) {
  const std::string id = fields.name("device_id");
  if (store_.add_device(id)) log(service::Level::Info, "New device: " + id);
  if (!message.retained) store_.note_seen(id, now());
  return store_.device(id).value();
}

/// Each branch reads all of its fields before it stores any.
void Collector::take(const mqtt::Message& message) {
  const std::string& topic = message.topic;
  const std::size_t limit = topic == topics::kFiles ? limits::kMessageBytes : limits::kObjectBytes;
  if (message.payload.size() > limit) service::reject("it is over the limit of {} bytes", limit);
  const Fields fields(message.payload);

  if (topic == topics::kReports || topic == topics::kAlerts) {
    const Statistic statistic{fields.time("timestamp"), topic == topics::kAlerts, fields.count("people_total"),
                              fields.count("people_with_mask"), fields.count("people_without_mask")};
    store_.add(sender(fields, message).id, statistic);
  } else if (topic == events_topic_) {
    const Event event{fields.time("timestamp"), fields.name("kind"), fields.flag("alert"), fields.json()};
    store_.add(sender(fields, message).id, event);
  } else if (topic == topics::kReplies) {
    store_.note_reply(sender(fields, message).id, fields.json(), now());
  } else if (topic == topics::kFiles) {
    const auto address = fields.text("file_server");
    const auto names = fields.names("file_list");
    Device device = sender(fields, message);
    device.file_server_address = address;
    store_.update(device);
    store_.replace_files(device.id, names);
  } else if (topic == topics::kHello || topic == events_topic_ + topics::kHealthSuffix) {
    const auto description = fields.text("description");
    Device device = sender(fields, message);
    if (!device.description) device.description = description;  // One that a client has put there stays.
    store_.update(device);
    // MaskCam itself sends no health, so its hello must end that of an earlier program.
    store_.note_health(device.id, topic == topics::kHello ? "null" : fields.json());
  }
}

}  // namespace lobula::hub
