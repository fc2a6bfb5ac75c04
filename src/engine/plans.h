#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/backend.h"

namespace lobula {

/// What a plan is compiled for.
struct PlanKey {
  std::vector<Shape> input_shapes;  ///< Of the bare network, before it is re-batched.
  std::int64_t copies = 1;
  bool with_head = false;

  bool operator==(const PlanKey&) const = default;
};

/// A plan with the executions that no thread is using. It holds as many as have ever run at once.
class ExecutionPool {
 public:
  explicit ExecutionPool(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  /// Lends an execution to `work`. If that throws, the execution is in an unknown state, and is dropped.
  void lend(const std::function<void(Execution&)>& work);

 private:
  std::shared_ptr<const Plan> plan_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

/// The most recently used plans, for many threads. Plans that are held go on running while another is compiled.
class PlanCache {
 public:
  /// Calls of `compile` never overlap.
  std::shared_ptr<ExecutionPool> get(const PlanKey& key, const std::function<std::shared_ptr<const Plan>()>& compile);

  std::size_t held() const;
  std::size_t compiled() const;

 private:
  std::shared_ptr<ExecutionPool> find(const PlanKey& key);

  std::mutex compiling_;
  mutable std::mutex mutex_;
  std::list<std::pair<PlanKey, std::shared_ptr<ExecutionPool>>> plans_;  ///< The last used first.
  std::size_t compiled_ = 0;
};

}  // namespace lobula
