#pragma once

#include <cstddef>
#include <functional>

namespace lobula {

/// Calls work(0) to work(count - 1) on short-lived threads, one for each core that the process may use. For slow jobs
/// at load time. After a failure no new call starts, and the first exception is thrown.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace lobula
