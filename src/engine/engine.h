#pragma once

#include "engine/callers_memory.h"
#include "engine/devices.h"
#include "engine/plans.h"
#include "graph/network.h"
#include "lobula/model.h"
#include "lobula/precision.h"
#include "vision/description/describe.h"
#include "vision/heads/pipeline.h"

namespace lobula {

/// What stands behind a Model: a described network, a device, and the plans compiled so far.
class Engine {
 public:
  /// `device` is what open_device() gave for these options. Calibrates, if they ask for that.
  Engine(Network network, Device device, ModelOptions options);
  /// The same model on another device and with other layers' precisions, for one picture at a time.
  Engine(const Engine& other, Device device, std::shared_ptr<const LayerPrecisions> layers);

  const Description& description() const { return described_.description; }
  const Network& network() const { return network_; }
  const DeviceInfo& device() const { return device_.info; }
  const Backend& backend() const { return *device_.backend; }
  std::shared_ptr<void> lock_memory(const PictureView& picture) const;
  const PlanCache& plans() const { return plans_; }
  PrecisionReport precisions() const;

  std::vector<Result> run(std::span<const PictureView> pictures, const RunOptions& options) const;
  /// The two halves of that. The first checks the arguments, and the second may be on another thread.
  CallersMemory admit(std::span<const PictureView> pictures, const RunOptions& options) const;
  std::vector<Result> run(std::span<const PictureView> pictures, const RunOptions& options,
                          const CallersMemory& memory) const;
  void prepare(int batch, std::optional<Size> picture) const;

  NamedTensors run_network(const NamedTensors& inputs) const;
  std::vector<NetworkResult> run_bindings(std::span<const Bindings> requests, const NetworkOptions& options) const;
  void prepare_network(const NamedShapes& inputs, const NetworkOptions& options) const;
  bool is_compiled(const NamedShapes& inputs, const NetworkOptions& options) const;
  std::vector<TensorInfo> outputs_for(const NamedShapes& inputs, const NetworkOptions& options) const;

  Benchmark benchmark(const BenchmarkOptions& options) const;

  /// The pictures that one copy of the network takes: 1, unless it was exported at a larger batch.
  std::int64_t exported_batch() const;
  /// For the network alone, at the description's size. Throws InputError if the inputs' shapes are open.
  PlanKey bare_plan_key(int batch) const;
  /// The plans that running and timing these batch sizes take. None if the inputs' shapes are open.
  std::vector<PlanKey> plan_keys(std::span<const int> batches) const;
  Graph graph_for(const PlanKey& key) const;
  CompileOptions compile_options() const;
  /// A plan that the engine does not keep.
  std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const;

 private:
  const HeadInfo& require_head() const;
  std::shared_ptr<ExecutionPool> plan(const PlanKey& key) const;
  /// Compiles a plan that is never dropped, and makes its first execution.
  void keep(const PlanKey& key) const;
  /// The copies of the key's shapes that make ModelOptions::max_batch.
  std::int64_t most_copies(const PlanKey& key) const;
  /// The plan that runs up to most_copies(): the smallest kept one with room, or else one of a few batch sizes.
  PlanKey padded(PlanKey key) const;
  PlanKey request_key(const NamedShapes& inputs, const NetworkOptions& options) const;
  PlanKey padded_for_requests(const PlanKey& key) const;
  /// Runs a plan that has a head, and room for that many slots.
  std::vector<Result> run_batch(Execution& execution, std::int64_t room, std::span<const pipeline::Slot> slots,
                                const RunOptions& options) const;
  /// Any number of slots, in as many batches as they need.
  std::vector<Result> run_slots(std::span<const pipeline::Slot> slots, const RunOptions& options,
                                const CallersMemory& memory) const;

  Device device_;
  Network network_;
  ModelOptions options_;
  DescribedNetwork described_;
  bool varying_sizes_;  ///< The bare network then reports its outputs' sizes.
  PrecisionReport calibration_;
  mutable PlanCache plans_;
};

}  // namespace lobula
