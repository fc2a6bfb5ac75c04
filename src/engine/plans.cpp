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
                                              const std::function<std::shared_ptr<ExecutionPool>()>& compile) {
  if (auto pool = find(key)) return pool;
  const std::scoped_lock turn(compiling_);
  if (auto pool = find(key)) return pool;  // The thread before may have made it.
  auto pool = compile();

  std::list<Entry> dropped;  // Freeing a plan waits for its device, which other calls must not.
  const std::scoped_lock lock(mutex_);
  plans_.emplace_front(key, pool);
  if (std::ssize(plans_) > limits::kPlans) dropped.splice(dropped.end(), plans_, std::prev(plans_.end()));
  ++compiled_;
  return pool;
}

void PlanCache::keep(const PlanKey& key, std::shared_ptr<ExecutionPool> pool) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(plans_, [&](const Entry& entry) { return entry.first == key; });
  if (std::ranges::count(kept_, key, &Entry::first) == 0) kept_.emplace_back(key, std::move(pool));
}

std::optional<std::int64_t> PlanCache::kept_room_for(const PlanKey& key) const {
  const std::scoped_lock lock(mutex_);
  std::optional<std::int64_t> room;
  for (const auto& [kept, pool] : kept_)
    if (kept.with_head == key.with_head && kept.input_shapes == key.input_shapes && kept.copies >= key.copies)
      room = std::min(kept.copies, room.value_or(kept.copies));
  return room;
}

bool PlanCache::holds(const PlanKey& key) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(kept_, key, &Entry::first) + std::ranges::count(plans_, key, &Entry::first) > 0;
}

std::shared_ptr<ExecutionPool> PlanCache::find(const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  if (const auto kept = std::ranges::find(kept_, key, &Entry::first); kept != kept_.end()) return kept->second;
  const auto found = std::ranges::find(plans_, key, &Entry::first);
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return found->second;
}

std::size_t PlanCache::held() const {
  const std::scoped_lock lock(mutex_);
  return plans_.size() + kept_.size();
}

std::size_t PlanCache::compiled() const {
  const std::scoped_lock lock(mutex_);
  return compiled_;
}

}  // namespace lobula
