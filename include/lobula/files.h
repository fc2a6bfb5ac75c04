#pragma once

#include <filesystem>
#include <string_view>

namespace lobula {

/// Writes a file as Lobula writes all of its own: it appears whole or not at all, and a failure leaves an older file of
/// that name as it was. Missing folders are made. A device or a pipe, such as /dev/stdout, is written in place. Throws
/// FileError.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace lobula
