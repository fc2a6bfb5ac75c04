#pragma once

#include "hub/fields.h"
#include "hub/store.h"
#include "service/telemetry/mqtt.h"

namespace lobula::hub {

/// Stores what devices tell the broker. The broker holds their messages while it is away, and learns that one has
/// arrived only once it is on disk.
class Collector {
 public:
  /// Starts at once. It fills in the client's id, topics and session.
  Collector(const std::filesystem::path& database, service::mqtt::Options broker, std::string events_topic);

  bool is_connected() const { return client_.is_connected(); }
  /// Throws a refusal for a command that devices lack, and without a connection.
  void send_command(const std::string& device, const std::string& command);
  void stop() { client_.stop(); }

 private:
  void take_all(std::span<const service::mqtt::Message> messages);
  void take(const service::mqtt::Message& message);
  /// Adds it if it is new.
  Device sender(const Fields& fields, const service::mqtt::Message& message);

  Store store_;
  const std::string events_topic_;
  service::mqtt::Client client_;
};

}  // namespace lobula::hub
