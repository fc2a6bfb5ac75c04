#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "base/arithmetic.h"

namespace lobula::cpu {

/// A queue of memory that is needed soon. A product fetches it a few lines at a time, while its multipliers are busy.
/// Processors' own prefetchers miss much of it, since a tile's pixels are read side by side and written in bursts.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const Lookahead&) = delete;
  Lookahead& operator=(const Lookahead&) = delete;

  /// Queues `floats` elements at each of `count` places, `step` apart. What there is no room for is dropped.
  void add(const float* first, std::int64_t floats, std::int64_t step, std::int64_t count) {
    if (end_ == queue_.data() + queue_.size() || count <= 0) return;
    if (step == floats) floats *= std::exchange(count, 1);
    *end_++ = {reinterpret_cast<std::intptr_t>(first), floats * kFloatBytes, step * kFloatBytes, count};
    lines_ += count * ceil_div(floats * kFloatBytes, kLineBytes);
  }

  /// That many calls of step() then get through the queue.
  void spread_over(std::int64_t steps) { lines_in_a_step_ = ceil_div(lines_, steps); }

  [[gnu::always_inline]] void step() {
    std::intptr_t at = at_;
    for (std::int64_t left = lines_in_a_step_; left > 0; --left, at += kLineBytes) {
      if (at >= stop_) {
        if (next_ == end_) break;
        at = next_->first & -kLineBytes;
        stop_ = next_->first + next_->bytes;
        next_->first += next_->step;
        if (--next_->count == 0) ++next_;
      }
      __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
    }
    at_ = at;
  }

 private:
  static constexpr std::int64_t kLineBytes = 64;
  static constexpr std::int64_t kFloatBytes = sizeof(float);

  struct Stripes {
    std::intptr_t first;
    std::int64_t bytes;
    std::int64_t step;
    std::int64_t count;
  };

  std::array<Stripes, 96> queue_;
  Stripes* next_ = queue_.data();
  Stripes* end_ = queue_.data();
  std::intptr_t at_ = 0;  ///< In the stripe that is being fetched.
  std::intptr_t stop_ = 0;
  std::int64_t lines_ = 0;
  std::int64_t lines_in_a_step_ = 0;
};

}  // namespace lobula::cpu
