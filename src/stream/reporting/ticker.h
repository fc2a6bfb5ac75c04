#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace lobula::stream {

/// Runs a task, which must not throw, on a thread of its own: once in each period, without drift, and when poked.
class Ticker {
 public:
  Ticker(double seconds, std::function<void()> task)
      : period_(std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(std::min(seconds, kLongestSeconds)))),
        task_(std::move(task)),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  void poke() {
    const std::scoped_lock lock(mutex_);
    is_poked_ = true;
    poked_.notify_one();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kLongestSeconds = 1e9;  ///< The clock's count would overflow.

  void run(const std::stop_token& stop) {
    for (Clock::time_point due = Clock::now() + period_;;) {
      std::unique_lock lock(mutex_);
      poked_.wait_until(lock, stop, due, [&] { return is_poked_; });
      if (stop.stop_requested()) return;
      is_poked_ = false;
      lock.unlock();
      if (const Clock::duration late = Clock::now() - due; late.count() >= 0) due += (late / period_ + 1) * period_;
      task_();
    }
  }

  const Clock::duration period_;
  const std::function<void()> task_;
  std::mutex mutex_;
  std::condition_variable_any poked_;
  bool is_poked_ = false;
  std::jthread thread_;
};

}  // namespace lobula::stream
