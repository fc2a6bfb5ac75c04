// A video pipeline's configuration is recognised and read. Nothing that it names is started.
#include "stream/config/config.h"
#include "targets.h"

namespace lobula::fuzz {

void pipeline_config(std::string_view bytes) {
  const std::size_t end = bytes.find('\0');
  saved("other", end == std::string_view::npos ? "" : bytes.substr(end + 1));
  const std::string path = saved("config", bytes.substr(0, end));
  stream::is_config_file(path);
  stream::read_config(path, bytes.ends_with(' ') ? stream::ConfigOverrides{"m", {"a.mp4"}} : stream::ConfigOverrides{});
}

}  // namespace lobula::fuzz
