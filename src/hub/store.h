#pragma once

#include <optional>

#include "hub/times.h"
#include "service/telemetry/database.h"

namespace lobula::hub {

struct Statistic {
  Time time = 0;
  bool is_alert = false;
  std::int64_t total = 0;
  std::int64_t with_mask = 0;
  std::int64_t without_mask = 0;
};

struct Event {
  Time time = 0;
  std::string kind;
  bool is_alert = false;
  std::string json;
};

struct Device {
  std::string id;
  std::optional<std::string> description;
  std::optional<std::string> file_server_address;
};

/// One connection to the hub's database, for one thread at a time. Several may share a file.
class Store {
 public:
  explicit Store(const std::filesystem::path& file);

  void transaction(const std::function<void()>& work) { database_.transaction(work); }
  void checkpoint() { database_.checkpoint(); }
  /// Made with the database, so that a broker knows this hub again, and tells it from others.
  std::string client_id();

  /// False if it is there already. It throws a refusal past the limit on devices.
  bool add_device(const std::string& id);
  void update(const Device& device);
  void remove_device(const std::string& id);
  std::optional<Device> device(const std::string& id);
  std::vector<Device> devices();

  void note_seen(const std::string& id, Time time);
  void note_health(const std::string& id, const std::string& json);
  void note_reply(const std::string& id, const std::string& json, Time time);
  /// A JSON list of all devices, each with its last health and reply.
  std::string states_json(Time online_since);

  /// False if the device has one of that time.
  bool add(const std::string& id, const Statistic& statistic);
  void update(const std::string& id, const Statistic& statistic);
  void remove_statistic(const std::string& id, Time time);
  /// The first, in order.
  std::vector<Statistic> statistics(const std::string& id, Period period, std::int64_t most);

  void add(const std::string& id, const Event& event);
  /// These two give JSON lists, newest first. Alerts are events and statistics both.
  std::string events_json(const std::string& id, Period period, std::int64_t most);
  std::string alerts_json(const std::string& id, Period period, std::int64_t most);
  /// Sums of people and counts of events, for each step since 1970 that has any.
  std::string totals_json(const std::string& id, Period period, Time step);

  void replace_files(const std::string& id, const std::vector<std::string>& names);
  std::string files_json(const std::string& id);

  /// Statistics and events.
  void forget_before(Time time);

 private:
  /// Of the rows' first column, which is JSON.
  std::string json_list(std::string_view sql, const service::Database::Values& values);

  service::Database database_;
};

}  // namespace lobula::hub
