#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

#include "serve/models/settings.h"
#include "serve/models/statistics.h"

namespace lobula::serve {

/// One model's queue, and the threads that take batches from it: one for each instance, and one for what must be
/// compiled first, so that no instance waits for a compiler.
class Scheduler {
 public:
  struct Job {
    virtual ~Job() = default;

    std::string kind;  ///< Only jobs of one kind share a batch.
    int rows = 1;
    int most_rows = 1;                  ///< Of such a batch.
    std::optional<std::size_t> device;  ///< If it must run on that one.
    std::shared_ptr<std::atomic<bool>> cancelled;
    Clock::duration waited{};  ///< Set once it leaves the queue.

   private:
    friend class Scheduler;
    std::uint64_t level_ = 0;
    Clock::time_point queued_;
    std::optional<Clock::time_point> deadline_;
    bool awaits_compiler_ = false;
    std::size_t compile_on_ = 0;
    bool taken_ = false;
  };
  using Batch = std::vector<std::shared_ptr<Job>>;

  /// None of these throws. Each job is given to `run` or to `fail`, once.
  struct Executor {
    std::function<bool(std::size_t device, const Batch&)> is_compiled;
    std::function<void(std::size_t device, const Batch&)> run;
    std::function<void(const std::shared_ptr<Job>&, Failure)> fail;
  };

  /// `instances` has each one's device, and `sizes` the batches that are compiled, in rising order.
  Scheduler(Batching batching, std::size_t capacity, const std::vector<std::size_t>& instances, std::vector<int> sizes,
            Statistics& statistics, Executor executor);
  /// No job may be left.
  ~Scheduler();

  /// Takes a place in the queue, or throws if it is full. One of the next two must follow. 0 is the usual priority,
  /// or timeout.
  void admit(Job& job, std::uint64_t priority, std::chrono::microseconds timeout);
  void enqueue(const std::shared_ptr<Job>& job);
  void withdraw(Job& job);

 private:
  using Lock = std::unique_lock<std::mutex>;

  const QueuePolicy& policy(std::uint64_t level) const;
  /// With no device, it is the compiler's thread.
  void work(std::optional<std::size_t> device);
  /// Empty if none is due. `wake` then becomes the time at which one will be, if that is sooner.
  Batch choose_batch(std::optional<std::size_t> device, Clock::time_point& wake) const;
  std::size_t jobs_to_take(const Batch& candidates, bool overdue) const;
  void release(const Job& job);
  void remove(const Batch& batch);
  void run(Lock& lock, std::size_t device, Batch batch);
  void keep_time();

  const Batching batching_;
  const std::size_t capacity_;
  const std::vector<int> sizes_;
  Statistics& statistics_;
  const Executor executor_;

  std::mutex mutex_;
  std::condition_variable for_instances_;
  std::condition_variable for_compiler_;
  std::condition_variable for_timekeeper_;
  std::map<std::uint64_t, std::deque<std::shared_ptr<Job>>> queues_;  ///< The most urgent first.
  std::map<std::uint64_t, std::size_t> admitted_;                     ///< By level.
  std::size_t all_admitted_ = 0;
  Clock::time_point next_deadline_ = Clock::time_point::max();
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace lobula::serve
