#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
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

/// The inputs and outputs of a plan's graph, which hold that many copies of the network's.
struct Ports {
  std::int64_t copies = 1;
  std::vector<ValueType> inputs;
  std::vector<ValueType> outputs;
};

/// A plan with the executions that no thread is using. It holds as many as have ever run at once.
class ExecutionPool {
 public:
  ExecutionPool(std::shared_ptr<const Plan> plan, Ports ports) : plan_(std::move(plan)), ports_(std::move(ports)) {}

  const Ports& ports() const { return ports_; }

  /// Lends an execution to `work`. If that throws, the execution is in an unknown state, and is dropped.
  void lend(const std::function<void(Execution&)>& work);

 private:
  std::shared_ptr<const Plan> plan_;
  Ports ports_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

/// The plans that were asked to be kept, and the most recently used others, for many threads. Plans that are held go on
/// running while another is compiled.
class PlanCache {
 public:
  /// Calls of `compile` never overlap.
  std::shared_ptr<ExecutionPool> get(const PlanKey& key,
                                     const std::function<std::shared_ptr<ExecutionPool>()>& compile);
  /// The pool, which get() gave for the key, is never dropped.
  void keep(const PlanKey& key, std::shared_ptr<ExecutionPool> pool);

  /// Of the kept plans that differ from the key only by having as many copies or more, the fewest.
  std::optional<std::int64_t> kept_room_for(const PlanKey& key) const;
  bool holds(const PlanKey& key) const;

  std::size_t held() const;
  std::size_t compiled() const;

 private:
  using Entry = std::pair<PlanKey, std::shared_ptr<ExecutionPool>>;

  std::shared_ptr<ExecutionPool> find(const PlanKey& key);

  std::mutex compiling_;
  mutable std::mutex mutex_;
  std::list<Entry> plans_;  ///< The last used first.
  std::vector<Entry> kept_;
  std::size_t compiled_ = 0;
};

}  // namespace lobula
