#pragma once

#include <optional>

#include "stream/reporting/outbox.h"
#include "stream/reporting/ticker.h"
#include "stream/settings.h"

namespace lobula::stream {

/// A device's connection to the broker. No call but stop() waits for the broker or the disk.
class Uplink {
 public:
  /// Both run on the connection's thread.
  struct Listener {
    std::function<void()> connected;
    std::function<void(const service::mqtt::Message&)> received;
  };

  /// Throws for settings that could never work, and for an outbox that cannot be used.
  Uplink(const MqttSettings& settings, std::vector<std::string> subscriptions, Listener listener);
  ~Uplink();

  void start();
  /// Stores what is left, and gives the broker a moment to take it. The listener is not called after this.
  void stop();

  /// For both, `object` is JSON with at least one field, to which device_id is added. A stored message reaches the
  /// broker at least once, in order, even after a restart.
  void store(const std::string& topic, std::string_view object);
  /// For what the next connection will say again anyway. Without a connection it is dropped.
  void send(const std::string& topic, std::string_view object);

  const std::string& device() const { return device_; }

 private:
  service::mqtt::Message message(const std::string& topic, std::string_view object) const;
  void send_stored();

  const std::string device_;
  const std::filesystem::path file_;
  const Listener listener_;
  std::int64_t last_sent_ = 0;  ///< These two are the connection's thread's.
  std::int64_t unconfirmed_ = 0;
  service::mqtt::Client client_;
  Outbox outbox_;
  Ticker writer_;
};

std::string host_name();

}  // namespace lobula::stream
