// A Network, whole, in one file. docs/engine-file.md defines the format.
#pragma once

#include <cstdint>
#include <filesystem>

#include "graph/network.h"

namespace lobula {

/// By its first bytes. True also of one that is cut short or damaged, and false of what cannot be read.
bool is_engine_file(const std::filesystem::path& path);

/// Throws ModelError for a file that is cut short, damaged or from a newer release, saying which.
Network read_engine_file(const std::filesystem::path& path);

/// The file appears whole or not at all. Returns its size.
std::uint64_t write_engine_file(const std::filesystem::path& path, const Network& network);

}  // namespace lobula
