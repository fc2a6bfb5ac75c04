#pragma once

#include <filesystem>
#include <string>

namespace lobula {

/// The first bytes of a file, enough to recognise it by. Throws FileError if it cannot be opened.
std::string read_head(const std::filesystem::path& path);

/// Throws ModelError, saying what to give instead, if the file's first bytes show it to be something that people
/// mistake for a model Lobula reads. Throws FileError if it cannot be opened.
void refuse_foreign_file(const std::filesystem::path& path);

}  // namespace lobula
