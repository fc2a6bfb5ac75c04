#include "engine/plans.h"

#include <algorithm>

#include "base/limits.h"

namespace lobula {

void ExecutionPool::lend(const std::function<void(Execution&)>& work) {
  std::unique_ptr<Execution> execution;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    execution = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!execution) execution = plan_->new_execution();
  work(*execution);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(execution));
}

std::shared_ptr<ExecutionPool> PlanCache::get(const PlanKey& key,
                                              const std::function<std::shared_ptr<const Plan>()>& compile) {
  if (auto pool = find(key)) return pool;
  const std::scoped_lock turn(compiling_);
  if (auto pool = find(key)) return pool;  // The thread before may have made it.
  auto pool = std::make_shared<ExecutionPool>(compile());

  const std::scoped_lock lock(mutex_);
  plans_.emplace_front(key, pool);
  if (std::ssize(plans_) > limits::kPlans) plans_.pop_back();
  ++compiled_;
  return pool;
}

std::shared_ptr<ExecutionPool> PlanCache::find(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first == key; });
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return found->second;
}

std::size_t PlanCache::held() const {
  const std::scoped_lock lock(mutex_);
  return plans_.size();
}

std::size_t PlanCache::compiled() const {
  const std::scoped_lock lock(mutex_);
  return compiled_;
}

}  // namespace lobula
