#pragma once

#include <string_view>

#include "backend/backend.h"

namespace lobula::cpu {

/// With 0 threads, it takes one for each core that the process may use.
std::unique_ptr<Backend> open_backend(int threads = 0);

/// Those that both this build and this processor have, the fastest first, such as "AVX-512", "AVX2", "portable".
std::vector<std::string_view> instruction_sets();

/// With one of instruction_sets(), and not necessarily the fastest.
std::unique_ptr<Backend> open_backend(int threads, std::string_view instruction_set);

}  // namespace lobula::cpu
