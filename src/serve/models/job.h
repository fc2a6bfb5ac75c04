// A request to a network, from its arrival to its outputs.
#pragma once

#include "lobula/gpu_decoder.h"
#include "lobula/model.h"
#include "serve/models/scheduler.h"
#include "serve/models/served_model.h"

namespace lobula::serve {

struct Job : Scheduler::Job {
  Job(Work given, std::function<void(Work&)> then, Budget& budget)
      : work(std::move(given)), finished(std::move(then)), lease(budget) {}

  Work work;
  std::function<void(Work&)> finished;
  Lease lease;

  RunOptions options;
  std::vector<DecodedPicture> pictures;
  std::string picture_sizes;
  std::vector<Result> results;
};

/// Before the queue: makes the tensors readable where they lie, leaving in place those that are on `gpu`.
void prepare_tensors(Job& job, std::optional<int> gpu);
/// The inputs' shapes, for the whole batch.
NamedShapes shapes_of(std::span<Job* const> batch);
void run_tensors(const Model& model, std::span<Job* const> batch);

/// Before the queue: reads the thresholds, and decodes, on the CPU if there is no `decoder`.
void prepare_pictures(Job& job, const Description& description, std::int64_t most_pixels,
                      const std::optional<GpuDecoder>& decoder);
void run_pictures(const Model& model, std::span<Job* const> batch);
/// Makes the output out of the results.
void encode_results(Job& job);

}  // namespace lobula::serve
