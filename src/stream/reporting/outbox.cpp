#include "stream/reporting/outbox.h"

#include <fmt/core.h>
#include <sys/file.h>

#include <array>
#include <utility>

#include "lobula/error.h"
#include "service/log.h"
#include "stream/limits.h"

namespace lobula::stream {
namespace {

constexpr std::array kMigrations{
    "CREATE TABLE message (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload TEXT NOT NULL)",
};
constexpr service::Schema kSchema{.name = "an outbox", .id = 0x4c624f62, .migrations = kMigrations};

}  // namespace

Outbox::Outbox(const std::filesystem::path& file) : database_(file, kSchema) {
  claim_.reset(std::fopen(file.c_str(), "re"));
  if (!claim_ || flock(fileno(claim_.get()), LOCK_EX | LOCK_NB) != 0)
    throw FileError(fmt::format("{}: another program uses this outbox; give each its own device name", file.string()));
  stored_ = database_.whole("SELECT count(*) FROM message");
  last_id_ = database_.whole("SELECT max(id) FROM message");
}

void Outbox::add(service::mqtt::Message message) {
  const std::scoped_lock lock(changes_mutex_);
  // One over, so that write() can tell.
  if (std::ssize(added_) <= kMostUnwrittenMessages) added_.push_back(std::move(message));
}

void Outbox::remove(std::int64_t id) {
  const std::scoped_lock lock(changes_mutex_);
  removed_.push_back(id);
}

void Outbox::write() {
  const std::scoped_lock lock(file_mutex_);
  std::string problem = take_changes() ? "" : "the outbox is full, and new events are dropped";
  if (unwritten_.empty() && unerased_.empty() && problem.empty()) return;
  try {
    write_changes();
  } catch (const FileError& error) {
    problem = fmt::format("{}, since the outbox cannot be written: {}",
                          problem.empty() ? "events wait in memory" : "new events are dropped", error.what());
  }
  complain(problem);
}

bool Outbox::take_changes() {
  const std::scoped_lock lock(changes_mutex_);
  for (const std::int64_t id : std::exchange(removed_, {}))
    if (unwritten_.erase(id) == 0) unerased_.insert(id);
  for (auto& message : std::exchange(added_, {})) {
    const std::int64_t unwritten = std::ssize(unwritten_);
    if (unwritten >= kMostUnwrittenMessages || stored_ - std::ssize(unerased_) + unwritten >= kMostStoredMessages)
      return false;
    unwritten_.emplace(++last_id_, std::move(message));
  }
  return true;
}

void Outbox::write_changes() {
  std::int64_t growth = 0;
  database_.transaction([&] {
    for (const std::int64_t id : unerased_) growth -= database_.execute("DELETE FROM message WHERE id = ?", {id});
    for (const auto& [id, message] : unwritten_)
      growth += database_.execute("INSERT INTO message VALUES (?, ?, ?)", {id, message.topic, message.payload});
  });
  stored_ += growth;
  unerased_.clear();
  unwritten_.clear();
}

std::vector<Outbox::Entry> Outbox::after(std::int64_t id, std::int64_t most) {
  const std::scoped_lock lock(file_mutex_);
  std::vector<Entry> entries;
  try {
    database_.each("SELECT id, topic, payload FROM message WHERE id > ? ORDER BY id LIMIT ?", {id, most},
                   [&](const service::Row& row) {
                     entries.push_back({row.whole(0), {row.text(1), row.text(2)}});
                   });
  } catch (const FileError& error) {
    complain(fmt::format("the outbox cannot be read: {}", error.what()));
  }
  for (auto next = unwritten_.upper_bound(id); next != unwritten_.end() && std::ssize(entries) < most; ++next)
    entries.push_back({next->first, next->second});
  return entries;
}

std::pair<std::int64_t, std::int64_t> Outbox::written_and_not() {
  const std::scoped_lock lock(file_mutex_);
  return {stored_, std::ssize(unwritten_)};
}

void Outbox::complain(const std::string& problem) {
  if (std::exchange(problem_, problem) != problem && !problem.empty()) log(service::Level::Error, "MQTT: " + problem);
}

}  // namespace lobula::stream
