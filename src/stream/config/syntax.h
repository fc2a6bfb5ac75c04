// From a file's bytes to its tree.
#pragma once

#include <filesystem>
#include <string>

#include "stream/config/node.h"

namespace lobula::stream::config {

/// As UTF-8 with "\n" between lines, from UTF-8, UTF-16 with a byte order mark, or Latin-1.
std::string read_lines(const std::filesystem::path& path);

/// A map, from INI if its first line that is no comment is a [group], and else from YAML. The last of a repeated key
/// counts. A YAML value has each ${NAME} replaced by that variable, if `expand` is set.
Node parse_file(const std::filesystem::path& path, bool expand = true);

/// parse_file() of the file that a key names.
Node parse_named_file(const Node& key);

/// A map for each row, with the keys that the first row gives.
Node parse_named_csv(const Node& key);

}  // namespace lobula::stream::config
