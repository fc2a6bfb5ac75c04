// Compiled kernels and tuning results on disk, each in a file named by the hash of what it depends on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lobula/progress.h"

namespace lobula::cuda {

/// Empty if the entry is missing or damaged.
std::optional<std::string> read_cache(const std::string& entry);
/// Safe while other processes read or write the entry. A cache that cannot be written costs only time, so that
/// is no error.
void write_cache(const std::string& entry, const std::string& content);

/// A cubin for each source: from the cache, or else compiled, on all cores, and stored there.
std::vector<std::string> compile_kernels(const std::vector<std::string>& sources, int architecture,
                                         const Progress& progress);

}  // namespace lobula::cuda
