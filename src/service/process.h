// How a long-running program starts and ends.
#pragma once

#include <csignal>

namespace lobula::service {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// SIGINT, SIGTERM and SIGHUP. Call it before any thread starts, so that they reach only sigwait(). A write to a
/// closed socket, or past the limit on a file's size, then fails and does not end the program.
sigset_t block_stop_signals();

/// The usual soft limit of 1024 is below the limits on connections.
void allow_more_descriptors();

}  // namespace lobula::service
