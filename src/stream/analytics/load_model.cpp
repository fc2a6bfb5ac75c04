#include "stream/analytics/load_model.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "lobula/error.h"

namespace lobula::stream {
namespace {

Model with_head(Model model) {
  const Description& description = model.description();
  if (!description.head)
    throw ModelError(fmt::format("{} cannot run on video: {}", description.source, description.why_no_head));
  return model;
}

}  // namespace

Model load_model(const ModelSettings& settings, const ModelOptions& options) {
  if (settings.description.empty()) return with_head(Model(settings.source, options));
  // Model takes a description only as a file. One in memory leaves nothing behind.
  const int descriptor = memfd_create("description", MFD_CLOEXEC);
  const std::shared_ptr<void> closer(nullptr, [descriptor](void* /*nothing*/) { close(descriptor); });
  if (write(descriptor, settings.description.data(), settings.description.size()) != std::ssize(settings.description))
    throw FileError(fmt::format("{}: its description cannot be kept in memory: {}", settings.source,
                                std::generic_category().message(errno)));
  const std::string path = fmt::format("/proc/self/fd/{}", descriptor);
  try {
    return with_head(Model(path, options));
  } catch (const ModelError& error) {
    std::string message = error.what();
    if (const std::size_t at = message.find(path); at != std::string::npos)
      message.replace(at, path.size(), settings.source);
    throw ModelError(message);
  }
}

}  // namespace lobula::stream
