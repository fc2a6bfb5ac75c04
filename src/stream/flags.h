#pragma once

#include <optional>

#include "stream/settings.h"

namespace lobula::stream {

/// The settings of a configuration file, if one is named, with the flags over them. Nothing after --help or --version.
std::optional<Settings> read_command_line(int argc, char** argv);

}  // namespace lobula::stream
