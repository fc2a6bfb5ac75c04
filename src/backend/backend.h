// What the engine asks of a device.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "lobula/memory.h"
#include "lobula/progress.h"

namespace lobula {

struct LayerPrecisions;
struct DeviceCache;

struct CompileOptions {
  DataType precision = DataType::Float32;  ///< Of activations and weights: Float32, or Float16 on a GPU.
  bool tune = false;
  Progress progress;

  // For finding faults. None of these changes a bit of the results.
  bool reuse_buffers = true;
  bool parallel_branches = true;
  bool dependent_launch = true;
  /// Memory starts as all 0xff (NaN), with guard bytes around each buffer, and run() throws if a step wrote outside
  /// its outputs.
  bool poison_memory = false;

  /// If not 0, each step takes one of its legal tactics by this seed, not the fastest. Sums may round differently.
  unsigned tactic_seed = 0;

  /// The layers that depart from `precision`, if any do.
  std::shared_ptr<const LayerPrecisions> layers;
  Notice notice;
  /// What an engine file holds. Its tuning is always used, and its kernels, which are code, only if they are trusted.
  const DeviceCache* stored = nullptr;
  bool trust_kernels = false;
  DeviceCache* record = nullptr;  ///< Receives the plan's tuning and kernels, for an engine file.
};

/// The least that a step must do, by its operator's definition.
struct StepWork {
  double operations = 0;                    ///< A multiply-add counts as two.
  double bytes = 0;                         ///< Each input read once, and each output written once.
  DataType arithmetic = DataType::Float32;  ///< Of the operands that it multiplies.
};

/// The most that a device can do in a second.
struct Peaks {
  double fp32_operations = 0;
  double fp16_operations = 0;
  double int8_operations = 0;
  double bytes = 0;
  std::string origin;  ///< How these were found, for people.
};

struct StepTime {
  std::string name;    ///< Of the model's node.
  std::string kernel;  ///< The operator, its shape and the tactic.
  double milliseconds = 0;
  StepWork work;
};

/// A point in a GPU stream's work, for other streams to wait for.
using Mark = std::shared_ptr<void>;

inline std::span<std::byte> bytes_of(const TensorView& view) {
  return {static_cast<std::byte*>(view.data), element_count(view.shape) * size_of(view.type)};
}

/// A caller's tensor, as a run of the elements of an input or an output. Its type may differ if both are real.
struct Piece {
  std::int64_t first = 0;
  TensorView view;

  /// Whether its bytes can stand for elements of that type as they are. A caller's Booleans may be any bytes.
  bool is_ready_as(DataType type) const { return view.type == type && type != DataType::Bool; }
  /// For a piece in host memory: a copy of it as that type.
  Tensor as(DataType type) const {
    Tensor tensor(view.type, view.shape);
    std::ranges::copy(bytes_of(view), tensor.bytes().begin());
    return tensor.cast(type);
  }
};

/// Buffers and a stream on which to run a plan. For one thread at a time. It keeps its plan alive.
class Execution {
 public:
  virtual ~Execution() = default;

  /// Copies a tensor of the input's exact type and shape. Inputs keep their values from run to run.
  virtual void set_input(std::size_t index, const Tensor& tensor) = 0;
  /// Makes host bytes readable by the graph and returns their address there, for an ops::Frame. The address is good
  /// until the slot is staged again. The host bytes must live until the last run that reads them has finished.
  virtual std::uint64_t stage(std::size_t slot, std::span<const std::byte> bytes) = 0;
  /// May return before the work is done.
  virtual void run() = 0;
  /// Returns when all that was asked for is done, the copies of inputs included.
  virtual void wait() {}
  /// Waits for the run, and returns a tensor of the caller's own.
  virtual Tensor output(std::size_t index) = 0;
  /// The same for some of an output's bytes, where a count says how many are in use.
  virtual void read_output(std::size_t index, std::size_t offset, std::span<std::byte> bytes) {
    std::ranges::copy(output(index).bytes().subspan(offset, bytes.size()), bytes.begin());
  }

  /// Sets an input, of the type and shape `whole`, from pieces. Its other elements are zero or as they were. Only a
  /// GPU takes pieces on a GPU. They must live until the run has finished.
  virtual void gather_input(std::size_t index, const ValueType& whole, std::span<const Piece> pieces) {
    Tensor tensor(whole.type, whole.shape);
    for (const Piece& piece : pieces) {
      const Tensor converted = piece.is_ready_as(whole.type) ? Tensor() : piece.as(whole.type);
      std::ranges::copy(piece.is_ready_as(whole.type) ? bytes_of(piece.view) : converted.bytes(),
                        tensor.bytes().begin() + piece.first * size_of(whole.type));
    }
    set_input(index, tensor);
  }
  /// Fills a piece from an output of that type. For one on a GPU, it may return before that is done.
  virtual void copy_output(std::size_t index, DataType type, const Piece& piece) {
    const std::span<std::byte> to = bytes_of(piece.view);
    if (to.empty()) return;
    if (piece.view.type == type) return read_output(index, piece.first * size_of(type), to);
    Tensor tensor(type, piece.view.shape);
    read_output(index, piece.first * size_of(type), tensor.bytes());
    std::ranges::copy(tensor.cast(piece.view.type).bytes(), to.begin());
  }

  /// On a GPU: what is asked for from now on waits for the mark.
  virtual void follow(const Mark& /*mark*/) {}
  /// On a GPU: the end of what has been asked for.
  virtual Mark mark() { return nullptr; }

  /// Runs once and waits. Returns the milliseconds that the device spent.
  virtual double timed_run() = 0;
  /// Times each step on its own.
  virtual std::vector<StepTime> profile() = 0;
};

/// A graph compiled for one device. Immutable, and shared between threads.
class Plan : public std::enable_shared_from_this<Plan> {
 public:
  virtual ~Plan() = default;
  virtual std::unique_ptr<Execution> new_execution() const = 0;
};

/// One device. Its plans may outlive it.
class Backend {
 public:
  virtual ~Backend() = default;

  /// For people, such as "cuda:0 (NVIDIA H100 80GB HBM3, sm_90)" or "cpu (AVX-512, 2 threads)".
  virtual std::string name() const = 0;
  /// The fastest precision that is sound on this device.
  virtual DataType default_precision() const { return DataType::Float32; }
  /// All zero where they are unknown. May take a moment, to measure.
  virtual Peaks peaks() const { return {}; }
  /// Locks host memory in place for as long as the result lives, where that lets stage() copy it directly. Else null.
  virtual std::shared_ptr<void> lock(std::span<const std::byte> /*bytes*/) const { return nullptr; }
  /// Optimises and compiles the graph. Inputs and outputs keep their order, types and shapes.
  virtual std::shared_ptr<const Plan> compile(Graph graph, const CompileOptions& options) const = 0;
};

}  // namespace lobula
