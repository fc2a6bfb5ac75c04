#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace lobula::cpu {

/// While it lives, this thread takes denormal numbers for zero. They can make arithmetic a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t saved_;
};

/// Runs short parallel loops. Between loops, its threads spin for a moment and then sleep. They flush denormals.
class ThreadPool {
 public:
  /// The caller of for_each() counts as one of the threads.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls work(task, thread) for each task below `count`, and returns when all are done. `work` must not throw.
  /// Any thread may call this. One that finds the pool taken does its tasks alone, as thread 0.
  template <class Work>
  void for_each(std::int64_t count, const Work& work) {
    run(count,
        {&work, [](const void* it, std::int64_t task, int thread) { (*static_cast<const Work*>(it))(task, thread); }});
  }

 private:
  static constexpr std::size_t kCacheLine = 64;

  struct Job {
    const void* work = nullptr;
    void (*call)(const void* work, std::int64_t task, int thread) = nullptr;
  };

  /// A thread starts on the same part of every loop, where its cache holds what it wrote in the last one.
  struct alignas(kCacheLine) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  void run(std::int64_t count, const Job& job);
  void take_tasks(int thread);
  void serve(int thread);
  std::uint32_t wait_for_change(std::uint32_t seen);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  alignas(kCacheLine) std::atomic<std::uint32_t> epoch_ = 0;  ///< Odd while a job is open.
  std::atomic<bool> stopping_ = false;
  Job job_;
  alignas(kCacheLine) std::atomic<int> helpers_ = 0;  ///< Workers that may be reading the job.
  alignas(kCacheLine) std::atomic<bool> taken_ = false;
};

}  // namespace lobula::cpu
