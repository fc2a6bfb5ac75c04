#pragma once

#include <span>
#include <string_view>

namespace lobula {

/// A file compiled into the library by lobula_embed() in cmake/embed.cmake. A zero byte follows the content.
struct EmbeddedFile {
  std::string_view name;
  std::string_view content;
};

}  // namespace lobula
