#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace lobula::service {

struct Schema {
  std::string_view name;  ///< For errors, such as "a hub's database".
  std::int32_t id = 0;    ///< Stored in the file, to tell it from other databases.
  /// Entry N takes version N to N + 1. One that has been released never changes.
  std::span<const char* const> migrations;
};

/// A row of a query, which lasts until the next.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  bool is_null(int column) const;
  std::int64_t whole(int column) const;
  std::string text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

/// A SQLite file, for one thread at a time. What is committed survives a kill or a power cut. Failures throw FileError.
class Database {
 public:
  using Value = std::variant<std::nullptr_t, std::int64_t, std::string_view>;
  using Values = std::vector<Value>;

  /// Makes the file and its folder if they are absent, and migrates it, wholly or not at all. It refuses a file of
  /// another kind or of a later version, and leaves that as it was.
  Database(std::filesystem::path path, const Schema& schema);

  /// Gives the number of rows that it changed.
  std::int64_t execute(std::string_view sql, const Values& values = {});
  void each(std::string_view sql, const Values& values, const std::function<void(const Row&)>& visit);
  /// The first column of the last row, or 0.
  std::int64_t whole(std::string_view sql, const Values& values = {});
  /// If `work` throws, none of it is kept.
  void transaction(const std::function<void()>& work);
  /// Moves the journal into the file, so that a copy of the file alone is complete.
  void checkpoint() { script("PRAGMA wal_checkpoint(TRUNCATE)"); }

 private:
  void migrate(const Schema& schema);
  void script(const std::string& sql);
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace lobula::service
