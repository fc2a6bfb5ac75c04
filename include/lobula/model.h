#pragma once

#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lobula/benchmark.h"
#include "lobula/bindings.h"
#include "lobula/description.h"
#include "lobula/machine.h"
#include "lobula/options.h"
#include "lobula/picture.h"
#include "lobula/results.h"
#include "lobula/tensor.h"

namespace lobula {

class Engine;

/// A model on one device. It is immutable: any number of threads may run it at once, and copies share everything.
/// The first run at a batch size compiles for it. New picture sizes and thresholds compile nothing.
class Model {
 public:
  /// `source` is a file, or "hf:OWNER/REPO[/FILE]".
  explicit Model(const std::string& source, const ModelOptions& options = {});

  const Description& description() const;
  const DeviceInfo& device() const;

  /// Throws ModelError if the model has no head.
  Result run(const PictureView& picture, const RunOptions& options = {}) const;
  /// One result for each picture, in order. The pictures may differ in size and format.
  std::vector<Result> run(std::span<const PictureView> pictures, const RunOptions& options = {}) const;

  /// Checks the pictures, notes how far their streams are, and runs them on another thread. The pixels must stay as
  /// they are until the future is ready. Destroying it waits for that.
  [[nodiscard]] std::future<std::vector<Result>> run_async(std::span<const PictureView> pictures,
                                                           const RunOptions& options = {}) const;

  /// Compiles for a batch of pictures now, and keeps that plan for the model's life. A call takes the smallest prepared
  /// batch that holds its pictures, if there is one. `picture` matters only where the network's size depends on it.
  /// Other threads' calls on plans that exist go on meanwhile.
  void prepare(int batch, std::optional<Size> picture = {}) const;

  /// Locks a picture's memory in place, so that a GPU copies it several times faster. That pays for a buffer that is
  /// filled again and again. Drop the result before the memory is freed. It is null where locking gains nothing, as on
  /// the CPU, or where the memory cannot be locked; the picture then runs as any other.
  [[nodiscard]] std::shared_ptr<void> lock_memory(const PictureView& picture) const;
  /// Likewise for any host memory, such as that of tensors.
  [[nodiscard]] std::shared_ptr<void> lock_memory(std::span<const std::byte> bytes) const;

  /// The bare network. A real input takes float16, float32 or float64, and outputs have their declared types.
  /// Where the model fixes its first axis, any multiple of that size runs as a batch.
  NamedTensors run_network(const NamedTensors& inputs) const;

  /// The bare network, on tensors where they lie: those on a GPU do not pass through the host.
  NetworkResult run_bindings(const Bindings& request, const NetworkOptions& options = {}) const;
  /// One result for each request, in order. Neighbours whose shapes differ at most in their batch run as one batch, up
  /// to ModelOptions::max_batch. If one request throws, the call has no results.
  std::vector<NetworkResult> run_bindings(std::span<const Bindings> requests, const NetworkOptions& options = {}) const;

  /// As prepare(), for run_bindings() on inputs of these shapes, their batch included.
  void prepare_network(const NamedShapes& inputs, const NetworkOptions& options = {}) const;
  /// Whether run_bindings() would compile nothing for these shapes. Throws InputError if they do not fit the model.
  bool is_compiled(const NamedShapes& inputs, const NetworkOptions& options = {}) const;
  /// What run_bindings() gives for these shapes, in the model's order. A size that depends on the data is at its
  /// largest. Compiles as that call would.
  std::vector<TensorInfo> outputs_for(const NamedShapes& inputs, const NetworkOptions& options = {}) const;

  Benchmark benchmark(const BenchmarkOptions& options = {}) const;

 private:
  std::shared_ptr<const Engine> engine_;
};

}  // namespace lobula
