#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace lobula {

/// Reports long work: downloading, compiling, tuning. Calls never overlap, but may come from any thread.
/// `total` is 0 while unknown, and the last call for a task has done == total.
using Progress = std::function<void(std::string_view task, std::size_t done, std::size_t total)>;

/// Receives a sentence that the user should see though nothing has failed, such as which layers stay in FP32.
using Notice = std::function<void(std::string_view sentence)>;

}  // namespace lobula
