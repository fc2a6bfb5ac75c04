#include "service/telemetry/database.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include "lobula/error.h"

namespace lobula::service {
namespace {

constexpr int kBusyMilliseconds = 5000;

int bind(sqlite3_stmt* statement, int place, const Database::Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) return sqlite3_bind_int64(statement, place, *number);
  if (const auto* text = std::get_if<std::string_view>(&value))  // A null pointer would bind NULL.
    return sqlite3_bind_text64(statement, place, text->empty() ? "" : text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  return sqlite3_bind_null(statement, place);
}

}  // namespace

bool Row::is_null(int column) const { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }

std::int64_t Row::whole(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Row::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(statement_, column));
}

Database::Database(std::filesystem::path path, const Schema& schema)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  const std::filesystem::path file = absolute(path_);  // So that no name reads as ":memory:" or as a URI.
  std::error_code ignored;                             // Opening then fails, and says so.
  create_directories(file.parent_path(), ignored);
  sqlite3* opened = nullptr;
  const int status = sqlite3_open(file.c_str(), &opened);
  connection_.reset(opened);
  if (status != SQLITE_OK) fail();
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  transaction([&] { migrate(schema); });
  script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
}

void Database::migrate(const Schema& schema) {
  const bool is_new = whole("SELECT count(*) FROM sqlite_master") == 0;
  const std::int64_t version = is_new ? 0 : whole("PRAGMA user_version");
  if (!is_new && (whole("PRAGMA application_id") != schema.id || version < 1))
    throw FileError(fmt::format("{}: it is not {}; name another file", path_.string(), schema.name));
  const std::int64_t newest = std::ssize(schema.migrations);
  if (version > newest)
    throw FileError(fmt::format("{}: it is of version {}, and this Lobula knows those up to {}; use a newer Lobula",
                                path_.string(), version, newest));
  for (const char* migration : schema.migrations.subspan(version)) script(migration);
  if (version < newest) script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", schema.id, newest));
}

void Database::fail() const {
  throw FileError(fmt::format("{}: {}", path_.string(), sqlite3_errmsg(connection_.get())));
}

void Database::script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

void Database::each(std::string_view sql, const Values& values, const std::function<void(const Row&)>& visit) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr) != SQLITE_OK)
    fail();
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> end(statement, sqlite3_finalize);
  for (int place = 0; const Value& value : values)
    if (bind(statement, ++place, value) != SQLITE_OK) fail();
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) visit(Row(statement));
  if (status != SQLITE_DONE) fail();
}

std::int64_t Database::execute(std::string_view sql, const Values& values) {
  each(sql, values, [](const Row& /*row*/) {});
  return sqlite3_changes(connection_.get());
}

std::int64_t Database::whole(std::string_view sql, const Values& values) {
  std::int64_t number = 0;
  each(sql, values, [&](const Row& row) { number = row.whole(0); });
  return number;
}

void Database::transaction(const std::function<void()>& work) {
  script("BEGIN IMMEDIATE");
  try {
    work();
    script("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // Some errors have rolled back already.
    throw;
  }
}

}  // namespace lobula::service
