#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lobula::service {

/// Threads that take tasks in the order of posting. A task must not throw. Destruction waits for all of them.
class Workers {
 public:
  explicit Workers(unsigned threads);
  ~Workers();

  void post(std::function<void()> task);

  /// Work on a few bytes is done at once, since a change of thread would take longer.
  template <class Task>
  void post_if_large(std::size_t bytes, Task&& task) {
    constexpr std::size_t kFewBytes = 16 << 10;
    bytes > kFewBytes ? post(std::forward<Task>(task)) : task();
  }

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace lobula::service
