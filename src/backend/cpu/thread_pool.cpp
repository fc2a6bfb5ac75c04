#include "backend/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/fail.h"

namespace lobula::cpu {
namespace {

/// Longer than the gaps within a run, and short beside a run.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsBetweenYields = 256;

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero.
std::uint64_t float_control() { return __builtin_ia32_stmxcsr(); }
void set_float_control(std::uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(bits)); }
void relax() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24;  // FPCR's FZ.
std::uint64_t float_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
void relax() { asm volatile("yield"); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_control() { return 0; }
void set_float_control(std::uint64_t /*bits*/) {}
void relax() {}
#endif

/// Spins for a few microseconds at most, and then offers the core to others: what it waits for may need that core.
template <class Condition>
bool spin_for(Condition done) {
  for (int spin = 0; spin < kSpinsBetweenYields; ++spin) {
    if (done()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_control()) { set_float_control(saved_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail<DeviceError>("cannot start {} threads ({}); ask for fewer", threads, error.what());
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(std::int64_t count, const Job& job) {
  if (count <= 1 || workers_.empty() || taken_.exchange(true, std::memory_order_acquire)) {
    for (std::int64_t task = 0; task < count; ++task) job.call(job.work, task, 0);
    return;
  }
  job_ = job;
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(count * thread / threads(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / threads();
  }
  ++epoch_;
  epoch_.notify_all();
  take_tasks(0);
  // Only workers that joined are waited for, so one that is asleep or has lost its core holds nothing up.
  ++epoch_;
  while (!spin_for([&] { return helpers_ == 0; })) {
  }
  taken_.store(false, std::memory_order_release);
}

void ThreadPool::take_tasks(int thread) {
  for (int i = 0; i < threads(); ++i) {
    Share& share = shares_[(thread + i) % threads()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const std::int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) job_.call(job_.work, task, thread);
    }
  }
}

std::uint32_t ThreadPool::wait_for_change(std::uint32_t seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_for([&] { return epoch_ != seen; }))
    if (std::chrono::steady_clock::now() > deadline) epoch_.wait(seen);
  return epoch_;
}

void ThreadPool::serve(int thread) {
  const FlushDenormals flush;
  for (std::uint32_t seen = wait_for_change(0); !stopping_; seen = wait_for_change(seen)) {
    if (seen % 2 == 0) continue;
    // Either the caller sees this helper, or this helper sees that the job has closed.
    ++helpers_;
    if (epoch_ == seen) take_tasks(thread);
    --helpers_;
  }
}

}  // namespace lobula::cpu
