#pragma once

#include <cstdio>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "service/telemetry/database.h"
#include "service/telemetry/mqtt.h"

namespace lobula::stream {

/// Messages on disk, in order, until the broker has them. Any thread may use it. While the disk fails, new messages
/// wait in memory, from where they are sent too.
class Outbox {
 public:
  struct Entry {
    std::int64_t id = 0;  ///< It only rises.
    service::mqtt::Message message;
  };

  /// Throws FileError if the file cannot be made, is no outbox, or is in use.
  explicit Outbox(const std::filesystem::path& file);

  /// Never waits for the disk. The message is safe once write() has run.
  void add(service::mqtt::Message message);
  /// Never waits for the disk. The entry goes when write() runs.
  void remove(std::int64_t id);
  void write();

  std::vector<Entry> after(std::int64_t id, std::int64_t most);
  /// How many would be left for the next start, and how many would be lost.
  std::pair<std::int64_t, std::int64_t> written_and_not();

 private:
  /// False if there was no room for some.
  bool take_changes();
  void write_changes();
  void complain(const std::string& problem);

  std::mutex changes_mutex_;
  std::vector<service::mqtt::Message> added_;
  std::vector<std::int64_t> removed_;

  std::mutex file_mutex_;
  /// It outlives the database, since closing any descriptor of a file drops SQLite's own locks on it.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> claim_{nullptr, std::fclose};
  service::Database database_;
  std::int64_t stored_ = 0;
  std::int64_t last_id_ = 0;
  std::map<std::int64_t, service::mqtt::Message> unwritten_;
  std::set<std::int64_t> unerased_;
  std::string problem_;  ///< The last that was logged.
};

}  // namespace lobula::stream
