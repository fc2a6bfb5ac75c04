#include "support/files.h"

#include <cstdlib>

#include "base/files.h"

namespace lobula::test {

std::filesystem::path zoo() {
  const std::string given = environment("LOBULA_ZOO");
  return std::filesystem::absolute(given.empty() ? "../shared/zoo" : given);
}

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "lobula-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw FileError("cannot make " + pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace lobula::test
