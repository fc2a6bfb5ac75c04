#include "backend/cpu/pages.h"

#include <sys/mman.h>

#include <algorithm>

#include "backend/cpu/simd/routines.h"
#include "base/arithmetic.h"
#include "base/fail.h"

namespace lobula::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kFirstChunk = std::size_t{256} << 10;
constexpr std::size_t kLaterChunks = std::size_t{32} << 20;

}  // namespace

Pages::Pages(std::size_t bytes) {
  const std::size_t needed = bytes + kOverread * sizeof(float);
  const std::size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  std::size_t size = needed + alignment;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    fail<DeviceError>("out of memory for a block of {} MB; use a smaller size or batch", bytes / 1'000'000);
  mapping_ = {start, Unmap{size}};
  std::align(alignment, needed, start, size);
  if (alignment == kHugePage) madvise(start, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

void Pages::Unmap::operator()(void* mapping) const { munmap(mapping, size); }

std::span<std::byte> ConstantStore::allocate(std::size_t bytes) {
  const std::size_t room = round_up(std::max<Index>(static_cast<Index>(bytes), 1), kCacheLine);
  if (room > free_.size())
    free_ = chunks_.emplace_back(std::max(room, chunks_.empty() ? kFirstChunk : kLaterChunks)).bytes();
  const std::span<std::byte> taken = free_.first(bytes);
  free_ = free_.subspan(room);
  return taken;
}

}  // namespace lobula::cpu
