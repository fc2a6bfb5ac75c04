#pragma once

#include <fmt/core.h>

#include "lobula/error.h"

namespace lobula {

/// Throws an error of the given kind with a formatted message.
template <class Kind, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Kind(fmt::vformat(message, fmt::make_format_args(arguments...)));
}

}  // namespace lobula
