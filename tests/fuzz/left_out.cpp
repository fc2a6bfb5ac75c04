// The fuzzer is linked without the network and the GPU, so that no input can reach either.
#include "engine/devices.h"
#include "import/hub/hub.h"
#include "lobula/error.h"
#include "lobula/memory.h"

namespace lobula {

hub::CachedModel hub::fetch_model(const std::string& /*name*/, const Progress& /*progress*/) {
  throw FileError("no network");
}

std::optional<int> gpu_index(std::string_view /*device*/) { return std::nullopt; }

GpuMemory GpuMemory::open(int /*gpu*/, std::span<const std::byte> /*ipc_handle*/, std::size_t /*bytes*/) {
  throw DeviceError("no GPU");
}
void GpuMemory::upload(std::size_t /*offset*/, std::span<const std::byte> /*from*/) const {
  throw DeviceError("no GPU");
}
void GpuMemory::download(std::size_t /*offset*/, std::span<std::byte> /*to*/) const { throw DeviceError("no GPU"); }

}  // namespace lobula
