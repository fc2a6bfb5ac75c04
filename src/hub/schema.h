#pragma once

#include <array>

#include "service/telemetry/database.h"

namespace lobula::hub {

/// Times are microseconds since 1970. To change the tables, add an entry; those that are here stay as they are.
constexpr std::array kMigrations{
    R"(
CREATE TABLE hub (client_id TEXT NOT NULL);
INSERT INTO hub VALUES ('lobula-hub-' || lower(hex(randomblob(6))));

CREATE TABLE device (
  id TEXT PRIMARY KEY,
  description TEXT,
  file_server_address TEXT,
  last_seen INTEGER,
  health TEXT, -- The last such message, as is reply.
  reply TEXT,
  replied INTEGER
) WITHOUT ROWID;

CREATE TABLE statistic (
  device_id TEXT NOT NULL REFERENCES device ON DELETE CASCADE,
  time INTEGER NOT NULL,
  is_alert INTEGER NOT NULL,
  people_total INTEGER NOT NULL,
  people_with_mask INTEGER NOT NULL,
  people_without_mask INTEGER NOT NULL,
  PRIMARY KEY (device_id, time)
) WITHOUT ROWID;

-- A message may come twice, and the key then keeps one.
CREATE TABLE event (
  device_id TEXT NOT NULL REFERENCES device ON DELETE CASCADE,
  time INTEGER NOT NULL,
  message TEXT NOT NULL,
  kind TEXT NOT NULL,
  is_alert INTEGER NOT NULL,
  PRIMARY KEY (device_id, time, message)
) WITHOUT ROWID;

CREATE TABLE video_file (
  device_id TEXT NOT NULL REFERENCES device ON DELETE CASCADE,
  video_name TEXT NOT NULL,
  PRIMARY KEY (device_id, video_name)
) WITHOUT ROWID;
)",
};

constexpr service::Schema kSchema{.name = "a hub's database", .id = 0x4c624862, .migrations = kMigrations};

}  // namespace lobula::hub
