#pragma once

#include "base/fail.h"

namespace lobula {

/// Does the work, and puts `where` before the message of any ModelError that it throws.
template <class Work>
auto in_context(std::string_view where, Work work) {
  try {
    return work();
  } catch (const ModelError& error) {
    fail<ModelError>("{}: {}", where, error.what());
  }
}

}  // namespace lobula
