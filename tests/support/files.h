#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "lobula/error.h"

namespace lobula::test {

/// $LOBULA_ZOO, else ../shared/zoo from the checkout, where the tests run.
std::filesystem::path zoo();

#define LOBULA_NEEDS_ZOO()                                   \
  if (!std::filesystem::is_directory(::lobula::test::zoo())) \
  GTEST_SKIP() << "no model zoo at " << ::lobula::test::zoo() << "; set LOBULA_ZOO"

/// An empty folder that is removed with the object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Expects `work` to throw Kind with every one of `words` in its message.
template <class Kind = Error, class Work>
void expect_error(Work work, std::initializer_list<std::string> words) {
  try {
    work();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Kind& error) {
    const std::string message = error.what();
    for (const std::string& word : words)
      EXPECT_NE(message.find(word), std::string::npos) << '"' << word << "\" is not in: " << message;
  }
}

}  // namespace lobula::test
