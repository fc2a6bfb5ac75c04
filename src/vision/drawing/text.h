#pragma once

#include <string_view>

#include "lobula/picture.h"

namespace lobula {

/// One line of UTF-8 text as a Grey picture of how much ink covers each pixel, `height` pixels high with a small
/// margin. It stops at `max_width` pixels, or at the first byte that is not UTF-8.
Picture render_text(std::string_view text, int height, int max_width);

}  // namespace lobula
