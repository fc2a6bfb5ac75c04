#include "service/telemetry/mqtt.h"

#include <mosquitto.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "service/failure.h"
#include "service/log.h"

namespace lobula::service::mqtt {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Handle = std::shared_ptr<mosquitto>;

constexpr int kAtLeastOnce = 1;
constexpr int kKeepAliveSeconds = 15;
constexpr auto kGreetingTime = 15s;
constexpr auto kFarewellTime = 2s;
constexpr std::chrono::milliseconds kFirstPause = 250ms;
constexpr std::chrono::milliseconds kLongestPause = 4s;
constexpr std::size_t kMostUnconfirmed = 256;
constexpr int kPacketsAtOnce = 64;
constexpr const char* kGreetingAdvice = "; check the port, and whether it uses TLS";

/// For an errno, that must still be the call's own.
std::string reason(int status) {
  std::string text = status == MOSQ_ERR_ERRNO ? std::generic_category().message(errno) : mosquitto_strerror(status);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

const char* name_or_null(const std::filesystem::path& path) { return path.empty() ? nullptr : path.c_str(); }

void set_tls(mosquitto* handle, const Options& options) {
  if (options.certificate.empty() != options.key.empty()) reject("MQTT: a certificate and its key need each other");
  for (const auto& file : {options.authority, options.certificate, options.key})
    if (!file.empty() && access(file.c_str(), R_OK) != 0)
      reject("{}: cannot be read: {}", file.string(), std::generic_category().message(errno));
  if (options.authority.empty()) mosquitto_int_option(handle, MOSQ_OPT_TLS_USE_OS_CERTS, 1);
  // The call wants some authority even beside the system's, and this folder holds none.
  const char* folder = options.authority.empty() ? "/nonexistent" : nullptr;
  const auto no_passphrase = [](char* /*text*/, int /*size*/, int /*writing*/, void* /*data*/) { return 0; };
  const int status = mosquitto_tls_set(handle, name_or_null(options.authority), folder,
                                       name_or_null(options.certificate), name_or_null(options.key), no_passphrase);
  if (status != MOSQ_ERR_SUCCESS) reject("MQTT: TLS cannot be set up: {}", reason(status));
}

Handle make_handle(const Options& options) {
  [[maybe_unused]] static const int kInitialised = mosquitto_lib_init();
  if (options.client_id.empty() ||
      mosquitto_validate_utf8(options.client_id.data(), static_cast<int>(options.client_id.size())) != MOSQ_ERR_SUCCESS)
    reject("MQTT: the client's name must be UTF-8 text without control characters");
  Handle handle(mosquitto_new(options.client_id.c_str(), !options.keep_session, nullptr), mosquitto_destroy);
  if (!handle) throw Error(reason(MOSQ_ERR_ERRNO));
  // Nothing is then written until mosquitto_loop_write(), so a message is stored before it is acknowledged.
  mosquitto_threaded_set(handle.get(), true);
  mosquitto_int_option(handle.get(), MOSQ_OPT_TCP_NODELAY, 1);
  if (options.user.empty() && !options.password.empty()) reject("MQTT: a password needs a user name");
  if (!options.user.empty() &&
      mosquitto_username_pw_set(handle.get(), options.user.c_str(),
                                options.password.empty() ? nullptr : options.password.c_str()) != MOSQ_ERR_SUCCESS)
    reject("MQTT: the user name must be UTF-8 text without control characters");
  if (options.tls) set_tls(handle.get(), options);
  return handle;
}

/// One connection, with a handle of its own so that nothing of the last is sent again. The library's callbacks only
/// take notes here, since no exception may pass through C.
struct Session {
  explicit Session(Handle connected) : handle(std::move(connected)) {
    mosquitto_user_data_set(handle.get(), this);
    mosquitto_connect_callback_set(handle.get(), [](mosquitto*, void* self, int code) {
      of(self).accepted = code == 0;
      if (code != 0) of(self).fault = mosquitto_connack_string(code);
    });
    mosquitto_subscribe_callback_set(handle.get(), [](mosquitto*, void* self, int, int, const int* granted) {
      constexpr int kRefused = 0x80;
      --of(self).subscribing;
      if (*granted == kRefused) of(self).fault = "it refused a subscription; see its access rules";
    });
    mosquitto_publish_callback_set(handle.get(),
                                   [](mosquitto*, void* self, int id) { of(self).confirmed.push_back(id); });
    mosquitto_message_callback_set(handle.get(), [](mosquitto*, void* self, const mosquitto_message* message) {
      const auto* bytes = static_cast<const char*>(message->payload);
      of(self).received.push_back({message->topic, std::string(bytes, bytes + message->payloadlen), message->retain});
    });
    // Only the log says what is wrong with a certificate.
    mosquitto_log_callback_set(handle.get(), [](mosquitto*, void* self, int level, const char* line) {
      if (level == MOSQ_LOG_ERR && of(self).fault.empty()) of(self).fault = line;
    });
  }
  Session(const Session&) = delete;

  static Session& of(void* self) { return *static_cast<Session*>(self); }

  void check(int status) const {
    if (!fault.empty()) throw Error(fault);
    if (status != MOSQ_ERR_SUCCESS) throw Error(reason(status));
  }

  bool accepted = false;
  std::size_t subscribing = 0;
  std::string fault;
  std::vector<Message> received;
  std::vector<int> confirmed;
  std::map<int, std::function<void()>> unconfirmed;
  Handle handle;  ///< Last, since its destruction may still call back.
};

}  // namespace

class Client::Worker {
 public:
  Worker(Options options, Callbacks callbacks)
      : options_(std::move(options)), callbacks_(std::move(callbacks)), bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}
  ~Worker() {
    stop();
    close(bell_);
  }

  void start() {
    thread_ = std::thread([this] { run(); });
  }

  void stop() {
    stopping_ = true;
    wake();
    if (thread_.joinable()) thread_.join();
  }

  void wake() const { eventfd_write(bell_, 1); }
  bool is_connected() const { return connected_; }

  bool publish(Message message, std::function<void()> confirmed) {
    const std::scoped_lock lock(mutex_);
    if (!connected_ || unconfirmed_ >= kMostUnconfirmed) return false;
    ++unconfirmed_;
    waiting_.emplace_back(std::move(message), std::move(confirmed));
    wake();
    return true;
  }

 private:
  void run() {
    std::string last_fault;
    for (auto pause = kFirstPause; !stopping_; pause = std::min(pause * 2, kLongestPause)) {
      const Clock::time_point began = Clock::now();
      try {
        if (const Handle handle = connect()) converse(handle);
      } catch (const std::exception& error) {
        if (!stopping_ && (std::exchange(last_fault, error.what()) != error.what() || connected_))
          log(Level::Warning,
              fmt::format("MQTT: {} the broker at {}:{}, and will keep trying: {}",
                          connected_ ? "lost" : "cannot connect to", options_.host, options_.port, last_fault));
      }
      // Two clients of one name throw each other out, and must not do so at full speed.
      if (connected_ && Clock::now() - began > kLongestPause) pause = kFirstPause;
      forget_connection();
      for (const auto until = Clock::now() + pause; !stopping_ && Clock::now() < until;)
        wait({.fd = -1}, until - Clock::now());
    }
  }

  /// Looking up and calling a silent host takes minutes and cannot be interrupted, so a stop leaves that thread behind.
  Handle connect() const {
    Handle handle = make_handle(options_);
    std::packaged_task<std::string()> call([handle, host = options_.host, port = options_.port] {
      const int status = mosquitto_connect(handle.get(), host.c_str(), port, kKeepAliveSeconds);
      return status == MOSQ_ERR_SUCCESS ? "" : status == MOSQ_ERR_EAI ? "its name is unknown" : reason(status);
    });
    std::future<std::string> outcome = call.get_future();
    std::thread(std::move(call)).detach();
    while (outcome.wait_for(50ms) != std::future_status::ready)
      if (stopping_) return nullptr;
    if (const std::string fault = outcome.get(); !fault.empty()) throw Error(fault);
    return handle;
  }

  void converse(const Handle& handle) {
    Session session(handle);
    greet(session);
    connected_ = true;
    log(Level::Info, fmt::format("MQTT: connected to the broker at {}:{}", options_.host, options_.port));
    if (callbacks_.connected) callbacks_.connected();
    std::optional<Clock::time_point> farewell;
    for (;;) {
      if (stopping_ && !farewell) farewell = Clock::now() + kFarewellTime;
      if (callbacks_.turn) callbacks_.turn();
      send_waiting(session);
      if (farewell && (session.unconfirmed.empty() || Clock::now() > *farewell)) break;
      exchange(session);
    }
    mosquitto_disconnect(handle.get());
    mosquitto_loop_write(handle.get(), 1);
  }

  void greet(Session& session) {
    const auto deadline = Clock::now() + kGreetingTime;
    const auto go_on = [&] {
      if (stopping_) throw Error("it is stopping");
      if (Clock::now() > deadline) throw Error(std::string("it does not answer") + kGreetingAdvice);
      exchange(session);
    };
    while (!session.accepted) go_on();
    for (const std::string& topic : options_.topics)
      session.check(mosquitto_subscribe(session.handle.get(), nullptr, topic.c_str(), kAtLeastOnce));
    for (session.subscribing = options_.topics.size(); session.subscribing > 0;) go_on();
  }

  /// Writes what is ready, waits for the broker or the bell, and handles what came. The library's own loop is of no use
  /// here, as its select() fails in a process with over 1024 descriptors.
  void exchange(Session& session) {
    mosquitto* handle = session.handle.get();
    session.check(mosquitto_loop_write(handle, 1));
    pollfd socket{mosquitto_socket(handle), POLLIN};
    if (socket.fd < 0) throw Error(reason(MOSQ_ERR_CONN_LOST));
    wait({socket.fd, static_cast<short>(POLLIN | (mosquitto_want_write(handle) ? POLLOUT : 0))}, 1s);
    for (int packets = 0; packets == 0 || (packets < kPacketsAtOnce && poll(&socket, 1, 0) > 0); ++packets) {
      const int status = mosquitto_loop_read(handle, 1);
      if (status != MOSQ_ERR_SUCCESS && session.fault.empty())
        session.fault = reason(status) + (session.accepted ? "" : kGreetingAdvice);
      if (status != MOSQ_ERR_SUCCESS) break;
    }
    for (const int id : std::exchange(session.confirmed, {})) {
      const auto entry = session.unconfirmed.extract(id);
      if (entry) --unconfirmed_;
      if (entry && entry.mapped()) entry.mapped()();
    }
    if (const auto messages = std::exchange(session.received, {}); !messages.empty() && callbacks_.received)
      callbacks_.received(messages);
    session.check(MOSQ_ERR_SUCCESS);
    session.check(mosquitto_loop_misc(handle));
  }

  void wait(pollfd socket, Clock::duration longest) const {
    std::array watched{socket, pollfd{bell_, POLLIN}};
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(std::max(longest, Clock::duration{}));
    poll(watched.data(), watched.size(), static_cast<int>(milliseconds.count()));
    eventfd_t rings = 0;
    eventfd_read(bell_, &rings);
  }

  void send_waiting(Session& session) {
    std::unique_lock lock(mutex_);
    auto waiting = std::exchange(waiting_, {});
    lock.unlock();
    for (auto& [message, confirmed] : waiting) {
      int id = 0;
      session.check(mosquitto_publish(session.handle.get(), &id, message.topic.c_str(),
                                      static_cast<int>(message.payload.size()), message.payload.data(), kAtLeastOnce,
                                      false));
      session.unconfirmed[id] = std::move(confirmed);
    }
  }

  void forget_connection() {
    const std::scoped_lock lock(mutex_);
    connected_ = false;
    waiting_.clear();
    unconfirmed_ = 0;
  }

  const Options options_;
  const Callbacks callbacks_;
  const int bell_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> connected_ = false;
  std::atomic<std::size_t> unconfirmed_ = 0;
  std::mutex mutex_;
  std::vector<std::pair<Message, std::function<void()>>> waiting_;
  std::thread thread_;
};

Client::Client(Options options, Callbacks callbacks) {
  if (options.host.empty() || options.port < 1 || options.port > 65535)
    reject("MQTT: the broker needs a host, and a port from 1 to 65535");
  make_handle(options);
  worker_ = std::make_unique<Worker>(std::move(options), std::move(callbacks));
}

Client::~Client() = default;

void Client::start() { worker_->start(); }

void Client::stop() { worker_->stop(); }

bool Client::is_connected() const { return worker_->is_connected(); }

bool Client::publish(Message message, std::function<void()> confirmed) {
  return worker_->publish(std::move(message), std::move(confirmed));
}

void Client::wake() { worker_->wake(); }

void check_topic(const std::string& topic) {
  if (topic.empty() || mosquitto_pub_topic_check2(topic.data(), topic.size()) != MOSQ_ERR_SUCCESS ||
      mosquitto_validate_utf8(topic.data(), static_cast<int>(topic.size())) != MOSQ_ERR_SUCCESS)
    reject("MQTT: '{:.200}' cannot be a topic; give UTF-8 text without +, # or control characters", topic);
}

}  // namespace lobula::service::mqtt
