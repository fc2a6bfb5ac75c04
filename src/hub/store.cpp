#include "hub/store.h"

#include "hub/limits.h"
#include "hub/schema.h"
#include "service/failure.h"

namespace lobula::hub {
namespace {

using service::Database;
using service::Row;

Database::Value value_of(const std::optional<std::string>& text) {
  return text ? Database::Value(*text) : Database::Value(nullptr);
}

Device device_of(const Row& row) {
  const auto text = [&](int column) { return row.is_null(column) ? std::nullopt : std::optional(row.text(column)); };
  return {row.text(0), text(1), text(2)};
}

Database::Values values_of(const std::string& id, const Statistic& statistic) {
  return {id,
          statistic.time,
          std::int64_t{statistic.is_alert},
          statistic.total,
          statistic.with_mask,
          statistic.without_mask};
}

}  // namespace

Store::Store(const std::filesystem::path& file) : database_(file, kSchema) {}

std::string Store::json_list(std::string_view sql, const Database::Values& values) {
  std::string list = "[";
  std::int64_t rows = 0;
  database_.each(sql, values, [&](const Row& row) {
    if (++rows > limits::kRowsAtOnce)
      service::reject("the answer is over the limit of {} rows; choose a shorter period", limits::kRowsAtOnce);
    list += (rows > 1 ? "," : "") + row.text(0);
  });
  return list + ']';
}

std::string Store::client_id() {
  std::string id;
  database_.each("SELECT client_id FROM hub", {}, [&](const Row& row) { id = row.text(0); });
  return id;
}

bool Store::add_device(const std::string& id) {
  if (database_.whole("SELECT count(*) FROM device WHERE id = ?", {id}) > 0) return false;
  if (database_.whole("SELECT count(*) FROM device") >= limits::kDevices)
    service::reject("the hub has its limit of {} devices; delete one", limits::kDevices);
  database_.execute("INSERT INTO device (id) VALUES (?)", {id});
  return true;
}

void Store::update(const Device& device) {
  database_.execute("UPDATE device SET description = ?, file_server_address = ? WHERE id = ?",
                    {value_of(device.description), value_of(device.file_server_address), device.id});
}

void Store::remove_device(const std::string& id) { database_.execute("DELETE FROM device WHERE id = ?", {id}); }

std::optional<Device> Store::device(const std::string& id) {
  std::optional<Device> device;
  database_.each("SELECT id, description, file_server_address FROM device WHERE id = ?", {id},
                 [&](const Row& row) { device = device_of(row); });
  return device;
}

std::vector<Device> Store::devices() {
  std::vector<Device> devices;
  database_.each("SELECT id, description, file_server_address FROM device ORDER BY id", {},
                 [&](const Row& row) { devices.push_back(device_of(row)); });
  return devices;
}

void Store::note_seen(const std::string& id, Time time) {
  database_.execute("UPDATE device SET last_seen = ? WHERE id = ?", {time, id});
}

void Store::note_health(const std::string& id, const std::string& json) {
  database_.execute("UPDATE device SET health = ? WHERE id = ?", {json, id});
}

void Store::note_reply(const std::string& id, const std::string& json, Time time) {
  database_.execute("UPDATE device SET reply = ?, replied = ? WHERE id = ?", {json, time, id});
}

std::string Store::states_json(Time online_since) {
  return json_list(R"(
    SELECT json_object(
      'id', id, 'description', description, 'file_server_address', file_server_address, 'last_seen', last_seen / 1e6,
      'online', json(iif(last_seen >= ? AND json_extract(health, '$.running') IS NOT 0, 'true', 'false')),
      'health', json(health), 'reply', json(reply), 'replied', replied / 1e6)
    FROM device ORDER BY id)",
                   {online_since});
}

bool Store::add(const std::string& id, const Statistic& statistic) {
  return database_.execute("INSERT OR IGNORE INTO statistic VALUES (?, ?, ?, ?, ?, ?)", values_of(id, statistic)) > 0;
}

void Store::update(const std::string& id, const Statistic& statistic) {
  database_.execute("INSERT OR REPLACE INTO statistic VALUES (?, ?, ?, ?, ?, ?)", values_of(id, statistic));
}

void Store::remove_statistic(const std::string& id, Time time) {
  database_.execute("DELETE FROM statistic WHERE device_id = ? AND time = ?", {id, time});
}

std::vector<Statistic> Store::statistics(const std::string& id, Period period, std::int64_t most) {
  std::vector<Statistic> statistics;
  database_.each(R"(
    SELECT time, is_alert, people_total, people_with_mask, people_without_mask FROM statistic
    WHERE device_id = ? AND time BETWEEN ? AND ? ORDER BY time LIMIT ?)",
                 {id, period.from, period.to, most}, [&](const Row& row) {
                   statistics.push_back({row.whole(0), row.whole(1) != 0, row.whole(2), row.whole(3), row.whole(4)});
                 });
  return statistics;
}

void Store::add(const std::string& id, const Event& event) {
  database_.execute("INSERT OR IGNORE INTO event VALUES (?, ?, ?, ?, ?)",
                    {id, event.time, event.json, event.kind, std::int64_t{event.is_alert}});
}

std::string Store::events_json(const std::string& id, Period period, std::int64_t most) {
  return json_list("SELECT message FROM event WHERE device_id = ? AND time BETWEEN ? AND ? ORDER BY time DESC LIMIT ?",
                   {id, period.from, period.to, most});
}

std::string Store::alerts_json(const std::string& id, Period period, std::int64_t most) {
  return json_list(R"(
    SELECT message, time FROM event WHERE device_id = ?1 AND time BETWEEN ?2 AND ?3 AND is_alert
    UNION ALL
    SELECT json_object('device_id', device_id, 'kind', 'people_alert',
                       'timestamp', json(printf('%d.%06d', time / 1000000, time % 1000000)),
                       'people_total', people_total, 'people_with_mask', people_with_mask,
                       'people_without_mask', people_without_mask), time
    FROM statistic WHERE device_id = ?1 AND time BETWEEN ?2 AND ?3 AND is_alert
    ORDER BY time DESC LIMIT ?4)",
                   {id, period.from, period.to, most});
}

std::string Store::totals_json(const std::string& id, Period period, Time step) {
  const Database::Values values{id, period.from, period.to, step};
  const std::string people = json_list(R"(
    SELECT json_object('timestamp', time / ?4 * ?4 / 1000000, 'statistic_type', iif(is_alert, 'ALERT', 'REPORT'),
                       'periods', count(*), 'people_total', sum(people_total), 'people_with_mask', sum(people_with_mask),
                       'people_without_mask', sum(people_without_mask))
    FROM statistic WHERE device_id = ?1 AND time BETWEEN ?2 AND ?3 GROUP BY time / ?4, is_alert)",
                                       values);
  const std::string events = json_list(R"(
    SELECT json_object('timestamp', time / ?4 * ?4 / 1000000, 'kind', kind, 'count', count(*))
    FROM event WHERE device_id = ?1 AND time BETWEEN ?2 AND ?3 GROUP BY time / ?4, kind)",
                                       values);
  return fmt::format(R"({{"people":{},"events":{}}})", people, events);
}

void Store::replace_files(const std::string& id, const std::vector<std::string>& names) {
  database_.execute("DELETE FROM video_file WHERE device_id = ?", {id});
  for (const std::string& name : names) database_.execute("INSERT OR IGNORE INTO video_file VALUES (?, ?)", {id, name});
}

std::string Store::files_json(const std::string& id) {
  return json_list(R"(
    SELECT json_object('device_id', device_id, 'video_name', video_name) FROM video_file
    WHERE device_id = ? ORDER BY video_name)",
                   {id});
}

void Store::forget_before(Time time) {
  for (const Device& device : devices()) {  // One at a time, so that other writers get their turns.
    database_.execute("DELETE FROM statistic WHERE device_id = ? AND time < ?", {device.id, time});
    database_.execute("DELETE FROM event WHERE device_id = ? AND time < ?", {device.id, time});
  }
}

}  // namespace lobula::hub
