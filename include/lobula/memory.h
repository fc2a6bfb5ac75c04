// Data that the caller holds, on the host or on a GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "lobula/tensor.h"

namespace lobula {

/// Where an address points. Gpu memory is that of CUDA's primary contexts, as from cudaMalloc, PyTorch or GpuMemory.
enum class Memory : std::uint8_t { Host, Gpu };

/// A cudaStream_t or a CUstream. Null is the legacy default stream.
using Stream = void*;

/// A dense, row-major array that someone else owns.
struct TensorView {
  void* data = nullptr;  ///< An input is only read.
  DataType type = DataType::Float32;
  Shape shape;
  Memory memory = Memory::Host;
  Stream stream = nullptr;  ///< For Gpu: the work that is queued here comes before Lobula's.
};

/// Valid while the tensor's elements live.
TensorView view_of(const Tensor& tensor);

/// Bytes on a GPU, for a program that does not link CUDA. Copies share them, and the last one frees or closes them.
/// Everything here throws DeviceError if the GPU is missing or refuses.
class GpuMemory {
 public:
  /// A cudaIpcMemHandle_t.
  using IpcHandle = std::array<std::byte, 64>;

  GpuMemory() = default;
  /// The bytes start with any values.
  GpuMemory(int gpu, std::size_t bytes);
  /// The first `bytes` of another process's allocation. Throws InputError for a handle that is not one, and for more
  /// bytes than it has.
  static GpuMemory open(int gpu, std::span<const std::byte> ipc_handle, std::size_t bytes);

  /// With which another process opens memory that this one allocated.
  IpcHandle ipc_handle() const;

  int gpu() const { return gpu_; }
  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  std::size_t size() const { return size_; }

  /// Each comes after the work of the default stream, and waits for the copy. Throws InputError past the end.
  void upload(std::size_t offset, std::span<const std::byte> from) const;
  void download(std::size_t offset, std::span<std::byte> to) const;

 private:
  int gpu_ = 0;
  std::size_t size_ = 0;
  std::shared_ptr<void> memory_;
};

}  // namespace lobula
