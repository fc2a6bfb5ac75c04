#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lobula/benchmark.h"
#include "lobula/description.h"
#include "lobula/machine.h"
#include "lobula/options.h"
#include "lobula/picture.h"
#include "lobula/results.h"
#include "lobula/tensor.h"

namespace lobula {

class Engine;

using NamedTensors = std::map<std::string, Tensor>;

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

  /// Locks a picture's memory in place, so that a GPU copies it several times faster. That pays for a buffer that is
  /// filled again and again. Drop the result before the memory is freed. It is null where locking gains nothing, as on
  /// the CPU, or where the memory cannot be locked; the picture then runs as any other.
  [[nodiscard]] std::shared_ptr<void> lock_memory(const PictureView& picture) const;

  /// The bare network. A real input takes float16, float32 or float64, and outputs have their declared types.
  /// Where the model fixes its first axis, any multiple of that size runs as a batch.
  NamedTensors run_network(const NamedTensors& inputs) const;

  Benchmark benchmark(const BenchmarkOptions& options = {}) const;

 private:
  std::shared_ptr<const Engine> engine_;
};

}  // namespace lobula
