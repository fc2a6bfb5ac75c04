#include "base/utf8.h"

#include <locale>

namespace lobula {
namespace {

const auto& decoder() {
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
}

}  // namespace

std::u32string code_points(std::string_view text) {
  std::u32string points(text.size(), 0);
  std::mbstate_t state{};
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* bytes_end = nullptr;
  char32_t* points_end = nullptr;
  decoder().in(state, bytes, bytes + text.size(), bytes_end, points.data(), points.data() + points.size(), points_end);
  points.resize(points_end - points.data());
  return points;
}

bool is_utf8(std::string_view text) {
  std::mbstate_t state{};
  const auto* bytes = reinterpret_cast<const char8_t*>(text.data());
  return text.find('\0') == std::string_view::npos &&
         decoder().length(state, bytes, bytes + text.size(), text.size()) == std::ssize(text);
}

}  // namespace lobula
