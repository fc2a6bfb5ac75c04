#include "lobula/gpu_decoder.h"

#include <bit>

#include "backend/cuda/runtime/nvjpeg.h"
#include "vision/pictures/codecs.h"

namespace lobula {

/// Freeing a GPU's memory waits for all of its work, so buffers are used again.
class GpuDecoder::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(int gpu) : device_(cuda::Device::get(gpu)), nvjpeg_(device_) {}

  cuda::Nvjpeg& nvjpeg() { return nvjpeg_; }

  std::shared_ptr<void> lend(std::size_t bytes) {
    const std::size_t size = std::bit_ceil(bytes);
    cuda::Owned buffer;
    if (const std::scoped_lock lock(mutex_); idle_.contains(size)) {
      buffer = std::move(idle_.extract(size).mapped());
      idle_bytes_ -= size;
    }
    if (!buffer) buffer = device_.allocate(size);
    return {buffer.get(), [self = shared_from_this(), buffer, size](void* /*pixels*/) { self->keep(buffer, size); }};
  }

 private:
  static constexpr std::size_t kMostIdleBytes = 256 << 20;

  void keep(const cuda::Owned& buffer, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    if (idle_bytes_ + size > kMostIdleBytes) return;
    idle_.emplace(size, buffer);
    idle_bytes_ += size;
  }

  const cuda::Device& device_;
  cuda::Nvjpeg nvjpeg_;
  std::mutex mutex_;
  std::multimap<std::size_t, cuda::Owned> idle_;
  std::size_t idle_bytes_ = 0;
};

GpuDecoder::GpuDecoder(int gpu) : state_(std::make_shared<State>(gpu)) {}

DecodedPicture GpuDecoder::decode(std::span<const std::byte> bytes) const {
  if (const std::optional<Size> size =
          plain_jpeg_size({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()})) {
    const auto [width, height] = *size;
    const std::ptrdiff_t pitch = std::ptrdiff_t{3} * width;
    const std::shared_ptr<void> pixels = state_->lend(pitch * height);
    if (state_->nvjpeg().decode(bytes, width, height, cuda::address_of(pixels)))
      return {{static_cast<const std::uint8_t*>(pixels.get()), width, height, pitch, PixelFormat::Rgb, Memory::Gpu},
              pixels};
  }
  const auto picture = std::make_shared<const Picture>(decode_picture(bytes));
  return {picture->view(), picture};
}

}  // namespace lobula
