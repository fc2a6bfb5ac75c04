#pragma once

#include <string>
#include <string_view>

namespace lobula {

/// 128 bits of XXH3 as 32 hexadecimal digits. It guards against accidents, not against forgery.
std::string content_hash(std::string_view bytes);

}  // namespace lobula
