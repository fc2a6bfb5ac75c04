#include "engine/callers_memory.h"

#include "backend/cuda/memory.h"
#include "base/dispatch.h"
#include "base/fail.h"
#include "engine/devices.h"
#include "vision/pictures/layout.h"

namespace lobula {

void CallersMemory::add(const PictureView& picture) {
  validate(picture);
  if (picture.memory == Memory::Host) return;
  add(pixel_bytes_of(picture), picture.stream, true);
  if (picture.format == PixelFormat::Nv12) add(chroma_bytes_of(picture), picture.stream, true);
}

void CallersMemory::add(const TensorView& tensor) {
  const std::span<const std::byte> bytes = bytes_of(tensor);
  if (bytes.empty()) return;
  if (tensor.data == nullptr) fail<InputError>("the pointer to a tensor's elements is null");
  if (tensor.memory == Memory::Host) return;
  const bool is_converted = is_floating(tensor.type) && tensor.type != DataType::Float32;
  if (is_converted && reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.type) != 0)
    fail<InputError>("a {} tensor on a GPU must start at a multiple of {} bytes", to_string(tensor.type),
                     size_of(tensor.type));
  add(bytes, tensor.stream, is_converted);
}

void CallersMemory::add(std::span<const std::byte> bytes, Stream stream, bool must_be_local) {
  const std::optional<int> own = gpu_index(device_.id);
  if (!own)
    fail<InputError>("the data is on a GPU, but the model runs on {}; copy it to the host, or use the device cuda",
                     device_.id);
  const int gpu = cuda::gpu_holding(bytes);
  if (must_be_local && gpu != *own)
    fail<InputError>("the data is on cuda:{0}, but the model runs on cuda:{1}; move it, or use the device cuda:{0}",
                     gpu, *own);
  if (streams_.emplace(gpu, stream).second) marks_.push_back(cuda::mark(gpu, stream));
}

void CallersMemory::come_before(Execution& execution) const {
  for (const Mark& mark : marks_) execution.follow(mark);
}

void CallersMemory::come_after(Execution& execution) const {
  const Mark end = execution.mark();
  for (const auto& [gpu, stream] : streams_) cuda::follow(gpu, stream, end);
}

}  // namespace lobula
