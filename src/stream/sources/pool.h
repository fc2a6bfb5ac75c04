#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace lobula::stream {

/// Buffers that come back when their last user is done, since fresh memory costs page faults, or a wait for the GPU.
template <class Buffer>
class Pool {
 public:
  /// `make` gives a new buffer of that size. One may outlive the pool.
  template <class Make>
  std::shared_ptr<Buffer> take(std::size_t bytes, Make make) {
    if (bytes != bytes_) shelf_ = std::make_shared<Shelf>();
    bytes_ = bytes;
    std::unique_ptr<Buffer> buffer;
    if (const std::scoped_lock lock(shelf_->mutex); !shelf_->idle.empty()) {
      buffer = std::move(shelf_->idle.back());
      shelf_->idle.pop_back();
    }
    if (!buffer) buffer = std::make_unique<Buffer>(make());
    return {buffer.release(), [shelf = shelf_](Buffer* used) {
              const std::scoped_lock lock(shelf->mutex);
              shelf->idle.emplace_back(used);
            }};
  }

 private:
  struct Shelf {
    std::mutex mutex;
    std::vector<std::unique_ptr<Buffer>> idle;
  };

  std::size_t bytes_ = 0;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace lobula::stream
