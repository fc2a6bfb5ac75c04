#pragma once

#include <string>
#include <string_view>

namespace lobula {

/// The characters before the first byte that is not UTF-8.
std::u32string code_points(std::string_view text);

/// False also of text with a zero byte, as UTF-16 has.
bool is_utf8(std::string_view text);

}  // namespace lobula
