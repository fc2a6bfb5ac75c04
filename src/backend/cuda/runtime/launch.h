// From kernels to a CUDA graph that runs them.
#pragma once

#include "backend/cuda/runtime/device.h"
#include "passes/memory.h"

namespace lobula::cuda {

/// A kernel whose code and constants are on the device.
struct Launch {
  Owned function;
  std::string tactic;
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  struct Constant {
    Owned memory;
    std::size_t offset = 0;
  };
  /// A View or a TensorMap's view is in the arena.
  std::vector<std::variant<Constant, View, TensorMap>> arguments;
  /// Whether it starts while the kernels before it still run, on a GPU that can.
  bool overlaps = true;
};

std::vector<Launch> load(Device& device, const Program& program, std::span<const Kernel> kernels,
                         const Progress& progress);

/// The memory and the stream on which a program runs.
class Workspace {
 public:
  Workspace(const Device& device, const Program& program);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  Handle stream() const { return stream_.get(); }
  Address arena() const { return address_of(arena_); }
  Address address(const View& view) const;
  void upload(Address to, std::span<const std::byte> bytes) const;
  /// Waits for what came before, and for the copy.
  void download(std::span<std::byte> to, Address from) const;

  Owned instantiate(std::span<const Launch> launches, const Dependencies& dependencies) const;
  /// The launches one after another, `repeats` times over.
  Owned instantiate_chain(std::span<const Launch> launches, int repeats) const;
  void run(const Owned& graph) const;
  /// Runs the graph `repeats` times in a row and waits. Returns the milliseconds for one.
  double time(const Owned& graph, int repeats = 1) const;

 private:
  Handle add_node(Handle graph, const Launch& launch, const std::vector<Handle>& parents) const;

  const Device& device_;
  const Program& program_;
  Owned arena_;
  Owned stream_;
  std::array<Owned, 2> events_;
};

}  // namespace lobula::cuda
