#pragma once

#include <filesystem>

namespace lobula {

/// Throws ModelError, saying what to give instead, if the file's first bytes show it to be something that people
/// mistake for a model Lobula reads. Throws FileError if it cannot be opened.
void refuse_foreign_file(const std::filesystem::path& path);

}  // namespace lobula
