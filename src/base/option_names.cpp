#include <fmt/core.h>

#include <array>

#include "lobula/options.h"

namespace lobula {

std::string to_string(Size size) { return fmt::format("{}x{}", size.width, size.height); }

std::string_view to_string(Precision precision) {
  constexpr std::array kNames{"auto", "fp32", "fp16", "int8"};
  return kNames.at(static_cast<std::size_t>(precision));
}

std::string_view to_string(Padding padding) { return padding == Padding::Full ? "full" : "minimal"; }

}  // namespace lobula
