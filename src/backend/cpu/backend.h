#pragma once

#include "backend/backend.h"

namespace lobula::cpu {

/// With 0 threads, it takes one for each core that the process may use.
std::unique_ptr<Backend> open_backend(int threads = 0);

}  // namespace lobula::cpu
