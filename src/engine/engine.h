#pragma once

#include "engine/devices.h"
#include "engine/plans.h"
#include "graph/network.h"
#include "lobula/model.h"
#include "vision/description/describe.h"
#include "vision/heads/pipeline.h"

namespace lobula {

/// What stands behind a Model: a described network, a device, and the plans compiled so far.
class Engine {
 public:
  /// `device` is what open_device() gave for these options.
  Engine(Network network, Device device, ModelOptions options);

  const Description& description() const { return described_.description; }
  const DeviceInfo& device() const { return device_.info; }
  const PlanCache& plans() const { return plans_; }

  std::vector<Result> run(std::span<const PictureView> pictures, const RunOptions& options) const;
  NamedTensors run_network(const NamedTensors& inputs) const;
  Benchmark benchmark(const BenchmarkOptions& options) const;

 private:
  /// The pictures that one copy of the network takes: 1, unless it was exported at a larger batch.
  std::int64_t exported_batch() const;
  const HeadInfo& require_head() const;
  std::shared_ptr<ExecutionPool> plan(const PlanKey& key) const;
  /// Runs a plan that has a head, and room for that many slots.
  std::vector<Result> run_batch(Execution& execution, std::int64_t room, std::span<const pipeline::Slot> slots,
                                const RunOptions& options) const;
  /// Any number of slots, in as many batches as they need.
  std::vector<Result> run_slots(std::span<const pipeline::Slot> slots, const RunOptions& options) const;

  Network network_;
  Device device_;
  ModelOptions options_;
  DescribedNetwork described_;
  bool varying_sizes_;  ///< The bare network then reports its outputs' sizes.
  mutable PlanCache plans_;
};

}  // namespace lobula
