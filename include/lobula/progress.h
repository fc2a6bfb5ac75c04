#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace lobula {

/// Reports long work: downloading, compiling, tuning. Calls never overlap, but may come from any thread.
/// `total` is 0 while unknown, and the last call for a task has done == total.
using Progress = std::function<void(std::string_view task, std::size_t done, std::size_t total)>;

}  // namespace lobula
