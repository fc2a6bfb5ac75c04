#pragma once

#include <optional>

#include "service/access.h"
#include "service/telemetry/mqtt.h"

namespace lobula::hub {

struct Options {
  std::filesystem::path database = "lobula-hub.db";
  int keep_days = 0;  ///< 0 for ever.
  service::Endpoint http{.port = 8501, .address = "127.0.0.1"};
  std::string token;
  service::mqtt::Options broker;
  std::string topic = "lobula/events";
};

/// Nothing once it has printed the help or the version. Throws for wrong usage.
std::optional<Options> parse_flags(int argc, char** argv);

}  // namespace lobula::hub
