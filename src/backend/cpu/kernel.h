// A kernel is one step of a program, made ready to run: its tactic chosen, its work cut into tasks, its weights packed.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "backend/cpu/pages.h"
#include "backend/cpu/simd/routines.h"
#include "backend/cpu/thread_pool.h"
#include "passes/program.h"

namespace lobula::cpu {

/// Where a view's first element is.
struct Address {
  std::byte* constant = nullptr;  ///< Null for a view of the arena.
  std::size_t offset = 0;         ///< In bytes.
};

/// What one execution lends to a kernel.
struct Workspace {
  const Routines& routines;
  ThreadPool& pool;
  std::byte* arena;
  float* scratch;
  Index scratch_step;  ///< From one thread's part to the next.

  std::byte* bytes(const Address& address) const {
    return (address.constant != nullptr ? address.constant : arena) + address.offset;
  }
  float* floats(const Address& address) const { return reinterpret_cast<float*>(bytes(address)); }

  /// Calls work(task, scratch) for each task below `count`, in parallel.
  template <class Work>
  void for_each(Index count, const Work& work) const {
    pool.for_each(count, [&](Index task, int thread) { work(task, scratch + thread * scratch_step); });
  }
};

/// Immutable, and shared between executions. Its results must not depend on how its work is cut up.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual void run(const Workspace& workspace) const = 0;
  /// For profiles.
  virtual std::string tactic() const { return ""; }
  /// For each thread.
  virtual Index scratch_floats() const { return 0; }
};

inline bool is_constant(const View& view, const Program& program) {
  return program.buffers[view.buffer].constant.has_value();
}

/// What kernels are made from.
class Preparation {
 public:
  Preparation(const Program& program, const Routines& routines, int threads, unsigned tactic_seed, ConstantStore& store)
      : program_(program), routines_(routines), threads_(threads), tactic_seed_(tactic_seed), store_(store) {}

  const Program& program() const { return program_; }
  const Routines& routines() const { return routines_; }
  int threads() const { return threads_; }
  unsigned tactic_seed() const { return tactic_seed_; }

  /// A constant is copied into the plan.
  Address address(const View& view);
  /// Zeros that live as long as the plan.
  float* allocate(Index floats);

 private:
  const Program& program_;
  const Routines& routines_;
  int threads_;
  unsigned tactic_seed_;
  ConstantStore& store_;
  std::unordered_map<int, std::byte*> copies_;
};

/// The fastest kernel that takes the step.
std::unique_ptr<Kernel> prepare(const Step& step, Preparation& preparation);

}  // namespace lobula::cpu
