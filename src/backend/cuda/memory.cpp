#include "backend/cuda/memory.h"

#include <algorithm>

#include "backend/cuda/runtime/device.h"
#include "base/fail.h"

namespace lobula {
namespace cuda {

int gpu_holding(std::span<const std::byte> bytes) {
  constexpr int kDeviceOrdinal = 9;
  const auto holder = [](const std::byte* address) {
    int gpu = -1;
    return driver().pointer_attribute.unchecked(&gpu, kDeviceOrdinal, address) == 0 ? gpu : -1;
  };
  const int gpu = holder(bytes.data());
  if (gpu < 0)
    fail<InputError>(
        "the address {} is said to be on a GPU, but is not; check the pointer, or say that it is the host's",
        static_cast<const void*>(bytes.data()));
  if (!bytes.empty() && holder(&bytes.back()) != gpu)
    fail<InputError>("{} bytes from {} pass the end of the GPU's allocation; check the size, the pitch and the type",
                     bytes.size(), static_cast<const void*>(bytes.data()));
  return gpu;
}

Mark mark(int gpu, Stream stream) { return Device::get(gpu).mark(stream); }

void follow(int gpu, Stream stream, const Mark& mark) {
  const Device::Scope scope(Device::get(gpu));
  driver().await_event(stream, mark.get(), 0);
}

void upload(int gpu, Stream stream, std::span<const std::byte> from, std::byte* to) {
  const Device::Scope scope(Device::get(gpu));
  driver().upload(reinterpret_cast<Address>(to), from.data(), from.size(), stream);
  driver().await_stream(stream);
}

void download(int gpu, Stream stream, const std::byte* from, std::span<std::byte> to) {
  const Device::Scope scope(Device::get(gpu));
  driver().download(to.data(), reinterpret_cast<Address>(from), to.size(), stream);
  driver().await_stream(stream);
}

}  // namespace cuda

namespace {

void require_within(std::size_t offset, std::size_t bytes, std::size_t size) {
  if (offset > size || bytes > size - offset)
    fail<InputError>("{} bytes at the offset {} pass the end of {} bytes of GPU memory", bytes, offset, size);
}

}  // namespace

GpuMemory::GpuMemory(int gpu, std::size_t bytes)
    : gpu_(gpu), size_(bytes), memory_(cuda::Device::get(gpu).allocate(bytes)) {}

GpuMemory GpuMemory::open(int gpu, std::span<const std::byte> ipc_handle, std::size_t bytes) {
  constexpr unsigned kPeersMayAccess = 1;
  constexpr int kInvalidValue = 1;
  constexpr int kInvalidHandle = 400;
  IpcHandle handle{};
  if (ipc_handle.size() != handle.size())
    fail<InputError>("a CUDA IPC handle has {} bytes, not {}; give what cudaIpcGetMemHandle wrote", handle.size(),
                     ipc_handle.size());
  std::ranges::copy(ipc_handle, handle.begin());

  const cuda::Device& device = cuda::Device::get(gpu);
  const cuda::Device::Scope scope(device);
  const cuda::Driver& driver = cuda::driver();
  const auto& open_handle = driver.open_ipc.unchecked != nullptr ? driver.open_ipc : driver.open_ipc_once;
  cuda::Handle address = nullptr;
  const int status = open_handle.unchecked(&address, handle, kPeersMayAccess);
  if (status == kInvalidValue || status == kInvalidHandle)
    fail<InputError>("the CUDA IPC handle is not one of live memory that another process has on GPU {}", gpu);
  if (status != 0) cuda::fail_call(open_handle.name, status);

  GpuMemory memory;
  memory.gpu_ = gpu;
  memory.size_ = bytes;
  memory.memory_ = device.own(address, driver.close_ipc);
  cuda::Address base = 0;
  std::size_t size = 0;
  driver.address_range(&base, &size, cuda::address_of(memory.memory_));
  require_within(cuda::address_of(memory.memory_) - base, bytes, size);
  return memory;
}

GpuMemory::IpcHandle GpuMemory::ipc_handle() const {
  const cuda::Device::Scope scope(cuda::Device::get(gpu_));
  IpcHandle handle{};
  cuda::driver().ipc_handle(&handle, cuda::address_of(memory_));
  return handle;
}

void GpuMemory::upload(std::size_t offset, std::span<const std::byte> from) const {
  require_within(offset, from.size(), size_);
  if (!from.empty()) cuda::upload(gpu_, nullptr, from, data() + offset);
}

void GpuMemory::download(std::size_t offset, std::span<std::byte> to) const {
  require_within(offset, to.size(), size_);
  if (!to.empty()) cuda::download(gpu_, nullptr, data() + offset, to);
}

}  // namespace lobula
