#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace lobula::service::mqtt {

struct Options {
  std::string host = "127.0.0.1";
  int port = 1883;
  std::string client_id;
  std::string user;
  std::string password;
  bool tls = false;
  std::filesystem::path authority;    ///< A PEM file of those who may sign the broker's certificate; else the system's.
  std::filesystem::path certificate;  ///< With `key`, for a broker that asks clients for theirs.
  std::filesystem::path key;
  std::vector<std::string> topics;  ///< Subscribed to at each connection.
  bool keep_session = false;        ///< The broker then holds those topics' messages while this client is away.
};

struct Message {
  std::string topic;
  std::string payload;
  bool retained = false;  ///< Of one that arrives: it is the broker's copy from before the subscription.
};

/// Each runs on the client's thread, and may be empty. If one throws, the connection is dropped and made again.
struct Callbacks {
  /// The broker has accepted the login and the subscriptions.
  std::function<void()> connected;
  /// The broker learns that they arrived only after this returns.
  std::function<void(std::span<const Message>)> received;
  /// While connected: after any traffic, after wake(), and every second.
  std::function<void()> turn;
};

/// MQTT 3.1.1 at QoS 1. It connects in the background, and again after any failure, and logs each change.
class Client {
 public:
  /// Throws for options that could never work.
  Client(Options options, Callbacks callbacks);
  ~Client();

  /// No callback comes before this.
  void start();
  /// Gives the broker a moment to confirm what is on its way, and disconnects. No callback comes after it.
  void stop();

  bool is_connected() const;
  /// False, with nothing sent, if there is no connection or too much waits. `confirmed` runs on the client's thread
  /// once the broker has the message. If the connection is lost first it never runs, and the message is forgotten.
  bool publish(Message message, std::function<void()> confirmed = {});
  void wake();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

/// Throws unless messages can be published to it.
void check_topic(const std::string& topic);

}  // namespace lobula::service::mqtt
