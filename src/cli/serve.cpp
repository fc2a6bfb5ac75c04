#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "commands.h"
#include "lobula/error.h"

namespace lobula::cli {

void serve(char** arguments) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("lobula-serve");
  arguments[0] = program.data();
  execv(program.c_str(), arguments);
  throw FileError(fmt::format("{} cannot be started: {}. Build it with scripts/build-server, or install the .deb",
                              program, std::generic_category().message(errno)));
}

}  // namespace lobula::cli
