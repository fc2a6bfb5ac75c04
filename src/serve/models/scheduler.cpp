#include "serve/models/scheduler.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "serve/limits.h"

namespace lobula::serve {
namespace {

constexpr auto kNever = Clock::time_point::max();
constexpr auto kBehindAll = std::numeric_limits<std::uint64_t>::max();

void wait(std::condition_variable& condition, std::unique_lock<std::mutex>& lock, Clock::time_point until) {
  if (until == kNever) return condition.wait(lock);
  condition.wait_until(lock, until);
}

}  // namespace

Scheduler::Scheduler(Batching batching, std::size_t capacity, const std::vector<std::size_t>& instances,
                     std::vector<int> sizes, Statistics& statistics, Executor executor)
    : batching_(std::move(batching)),
      capacity_(capacity),
      sizes_(std::move(sizes)),
      statistics_(statistics),
      executor_(std::move(executor)) {
  for (const std::size_t device : instances) threads_.emplace_back([this, device] { work(device); });
  threads_.emplace_back([this] { work(std::nullopt); });
  threads_.emplace_back([this] { keep_time(); });
}

Scheduler::~Scheduler() {
  const Lock lock(mutex_);
  stopping_ = true;
  for (std::condition_variable* condition : {&for_instances_, &for_compiler_, &for_timekeeper_})
    condition->notify_all();
}

const QueuePolicy& Scheduler::policy(std::uint64_t level) const {
  const auto own = batching_.level_policies.find(level);
  return own == batching_.level_policies.end() ? batching_.policy : own->second;
}

void Scheduler::admit(Job& job, std::uint64_t priority, std::chrono::microseconds timeout) {
  job.level_ = priority >= 1 && priority <= batching_.levels ? priority : batching_.usual_level;
  const QueuePolicy& rules = policy(job.level_);
  const bool shorter = timeout.count() > 0 && (rules.timeout.count() == 0 || timeout < rules.timeout);
  const std::int64_t allowed = (rules.allows_override && shorter ? timeout : rules.timeout).count();
  if (allowed > 0)
    job.deadline_ = Clock::now() + std::chrono::microseconds(std::min(allowed, limits::kLongestWaitMicroseconds));

  const Lock lock(mutex_);
  if (rules.size > 0 ? admitted_[job.level_] >= rules.size : all_admitted_ >= capacity_)
    refuse(Code::Unavailable, "the model's queue is full, at {} requests; try again, or raise {}",
           rules.size > 0 ? rules.size : capacity_, rules.size > 0 ? "max_queue_size" : "--max-queue-size");
  ++admitted_[job.level_];
  ++all_admitted_;
  ++statistics_.pending;
}

void Scheduler::enqueue(const std::shared_ptr<Job>& job) {
  Lock lock(mutex_);
  job->queued_ = Clock::now();
  if (job->deadline_.value_or(kNever) < next_deadline_) {
    next_deadline_ = *job->deadline_;
    for_timekeeper_.notify_one();
  }
  const bool for_any = !job->device;
  queues_[job->level_].push_back(job);
  lock.unlock();
  for_any ? for_instances_.notify_one() : for_instances_.notify_all();
}

void Scheduler::withdraw(Job& job) {
  const Lock lock(mutex_);
  release(job);
}

void Scheduler::release(const Job& job) {
  if (--admitted_[job.level_] == 0) admitted_.erase(job.level_);
  --all_admitted_;
  --statistics_.pending;
}

void Scheduler::remove(const Batch& batch) {
  const Clock::time_point now = Clock::now();
  for (const std::shared_ptr<Job>& job : batch) {
    job->waited = now - job->queued_;
    job->taken_ = true;
    release(*job);
  }
  for (auto& [level, queue] : queues_) std::erase_if(queue, [](const auto& job) { return job->taken_; });
  std::erase_if(queues_,
                [&](const auto& entry) { return entry.second.empty() && entry.first != batching_.usual_level; });
}

std::size_t Scheduler::jobs_to_take(const Batch& candidates, bool overdue) const {
  int rows = 0;
  std::size_t fitting = 0;
  std::size_t preferred = 0;
  std::size_t snug = 0;  // The most that leave at most a quarter of a compiled batch empty.
  for (const std::shared_ptr<Job>& job : candidates) {
    if (rows + job->rows > job->most_rows) break;
    rows += job->rows;
    ++fitting;
    if (std::ranges::count(batching_.preferred, rows) != 0) preferred = fitting;
    if (const auto size = std::ranges::lower_bound(sizes_, rows); size == sizes_.end() || 4 * rows >= 3 * *size)
      snug = fitting;
  }
  if (rows == candidates[0]->most_rows) return fitting;
  if (preferred > 0) return preferred;
  if (!overdue && fitting == candidates.size()) return 0;
  return snug > 0 ? snug : fitting;
}

Scheduler::Batch Scheduler::choose_batch(std::optional<std::size_t> device, Clock::time_point& wake) const {
  std::vector<Batch> kinds;  // In the order of their most urgent jobs.
  for (const auto& [level, queue] : queues_) {
    for (const std::shared_ptr<Job>& job : queue) {
      if (job->awaits_compiler_ == device.has_value() || (device && job->device && job->device != device)) continue;
      const auto same = std::ranges::find_if(kinds, [&](const Batch& others) {
        return others[0]->kind == job->kind && (device || others[0]->compile_on_ == job->compile_on_);
      });
      Batch& batch = same == kinds.end() ? kinds.emplace_back() : *same;
      if (std::ssize(batch) < job->most_rows) batch.push_back(job);
    }
  }
  const Clock::time_point now = Clock::now();
  for (Batch& batch : kinds) {
    const Clock::time_point due = std::ranges::min(batch, {}, &Job::queued_)->queued_ + batching_.delay;
    batch.resize(jobs_to_take(batch, !device || due <= now));
    if (!batch.empty()) return std::move(batch);
    wake = std::min(wake, due);
  }
  return {};
}

void Scheduler::work(std::optional<std::size_t> device) {
  for (Lock lock(mutex_); !stopping_;) {
    Clock::time_point wake = kNever;
    Batch batch = choose_batch(device, wake);
    if (batch.empty()) {
      wait(device ? for_instances_ : for_compiler_, lock, wake);
    } else if (!device) {
      const std::size_t wanting = batch[0]->compile_on_;
      run(lock, wanting, std::move(batch));
      for (auto& [level, queue] : queues_)  // Some of them may have their plan now.
        for (const std::shared_ptr<Job>& job : queue) job->awaits_compiler_ = false;
      for_instances_.notify_all();
    } else if (executor_.is_compiled(*device, batch)) {
      run(lock, *device, std::move(batch));
    } else {
      for (const std::shared_ptr<Job>& job : batch) {
        job->awaits_compiler_ = true;
        job->compile_on_ = *device;
      }
      for_compiler_.notify_one();
    }
  }
}

void Scheduler::run(Lock& lock, std::size_t device, Batch batch) {
  remove(batch);
  if (all_admitted_ > 0) for_instances_.notify_one();
  lock.unlock();
  std::erase_if(batch, [&](const std::shared_ptr<Job>& job) {
    const bool cancelled = job->cancelled && *job->cancelled;
    if (cancelled) executor_.fail(job, {Code::Cancelled, "the client cancelled the request"});
    return cancelled;
  });
  if (!batch.empty()) executor_.run(device, batch);
  batch.clear();
  lock.lock();
}

void Scheduler::keep_time() {
  for (Lock lock(mutex_); !stopping_;) {
    const Clock::time_point now = Clock::now();
    if (now < next_deadline_) {
      wait(for_timekeeper_, lock, next_deadline_);
      continue;
    }
    Batch refused;
    Batch delayed;
    next_deadline_ = kNever;
    for (auto& [level, queue] : queues_) {
      std::erase_if(queue, [&](const std::shared_ptr<Job>& job) {
        const Clock::time_point deadline = job->deadline_.value_or(kNever);
        if (deadline > now) next_deadline_ = std::min(next_deadline_, deadline);
        if (deadline <= now) (policy(job->level_).delays ? delayed : refused).push_back(job);
        return deadline <= now;
      });
    }
    for (const std::shared_ptr<Job>& job : delayed) queues_[kBehindAll].emplace_back(job)->deadline_.reset();
    remove(refused);
    lock.unlock();
    for (const std::shared_ptr<Job>& job : std::exchange(refused, {}))
      executor_.fail(job,
                     {Code::Unavailable, "the request's timeout expired in the queue; try again, or allow longer"});
    lock.lock();
  }
}

}  // namespace lobula::serve
