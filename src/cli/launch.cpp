#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "commands.h"
#include "lobula/error.h"

namespace lobula::cli {

void launch(char** arguments) {
  const std::string command = arguments[0];
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("lobula-" + command);
  arguments[0] = program.data();
  execv(program.c_str(), arguments);
  throw FileError(
      fmt::format("{} cannot be started: {}. Run scripts/build-{} and use build/bin/lobula, or install the .deb",
                  program, std::generic_category().message(errno), command == "serve" ? "server" : command));
}

}  // namespace lobula::cli
