#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "serve/shared.h"

namespace lobula::serve {

using Clock = std::chrono::steady_clock;

/// Where a request's or a batch's time went.
struct Phases {
  Clock::duration queue{};
  Clock::duration input{};
  Clock::duration infer{};
  Clock::duration output{};

  void operator+=(const Phases& other) {
    queue += other.queue;
    input += other.input;
    infer += other.infer;
    output += other.output;
  }
};

/// Of one version of a model. They outlast its reloads, so that counters never fall.
class Statistics {
 public:
  static constexpr std::array kReasons{"REJECTED", "CANCELED", "BACKEND", "OTHER"};

  struct Sum {
    std::uint64_t count = 0;
    Clock::duration time{};
    Phases phases;
  };
  struct Totals {
    Sum successes;
    Sum failures;
    std::array<std::uint64_t, kReasons.size()> by_reason{};
    std::uint64_t items = 0;
    std::uint64_t executions = 0;
    std::map<int, Sum> batches;  ///< By size.
    std::chrono::system_clock::time_point last;
    std::vector<Clock::duration> recent;  ///< The latest successes' times, in no order.
  };

  void add_success(int items, Clock::duration time, const Phases& phases) {
    constexpr std::size_t kRecent = 1000;
    const std::scoped_lock lock(mutex_);
    if (totals_.recent.size() < kRecent) totals_.recent.emplace_back();
    totals_.recent[totals_.successes.count % kRecent] = time;
    add(totals_.successes, time, phases);
    totals_.items += items;
    totals_.last = std::chrono::system_clock::now();
  }

  void add_failure(Code code, Clock::duration time) {
    const std::scoped_lock lock(mutex_);
    add(totals_.failures, time, {});
    ++totals_.by_reason.at(code == Code::Unavailable ? 0
                           : code == Code::Cancelled ? 1
                           : code == Code::Internal  ? 2
                                                     : 3);
  }

  void add_batch(int items, const Phases& phases) {
    const std::scoped_lock lock(mutex_);
    add(totals_.batches[items], {}, phases);
    ++totals_.executions;
  }

  Totals totals() const {
    const std::scoped_lock lock(mutex_);
    return totals_;
  }

  std::atomic<std::int64_t> pending = 0;  ///< Requests that were accepted, and have not begun to run.

 private:
  static void add(Sum& sum, Clock::duration time, const Phases& phases) {
    ++sum.count;
    sum.time += time;
    sum.phases += phases;
  }

  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace lobula::serve
