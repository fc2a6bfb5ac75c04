// One block puts any number of entries in order, in rounds of at most one for each thread, so that work which needs
// only the best few pays for one round. Expects THREADS, a power of two from 32. All threads make each call together.
#pragma once

#include "common/numbers.cuh"

constexpr int WARPS = THREADS / 32;

INLINE int lane_number() { return threadIdx.x % 32; }
INLINE int warp_number() { return threadIdx.x / 32; }

INLINE int running_sum_in_warp(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int before = __shfl_up_sync(WHOLE_WARP, value, distance);
    if (lane_number() >= distance) value += before;
  }
  return value;
}

// The sum of the values of this thread and those before it.
INLINE int running_sum(int value, int& total) {
  __shared__ int warp_sums[32];
  value = running_sum_in_warp(value);
  __syncthreads();
  if (lane_number() == 31) warp_sums[warp_number()] = value;
  __syncthreads();
  const int of_warp = lane_number() < WARPS ? warp_sums[lane_number()] : 0;
  const int up_to_warp = running_sum_in_warp(of_warp);
  total = __shfl_sync(WHOLE_WARP, up_to_warp, 31);
  return value + __shfl_sync(WHOLE_WARP, up_to_warp - of_warp, warp_number());
}

// Bits that are ordered as the numbers are, with NaN the highest.
INLINE u32 ordered_bits(float number) {
  const u32 bits = number == 0 ? 0 : __float_as_uint(number);
  return number != number ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

// Higher keys come first, and so the earlier of equals. No key is 0, since entries are numbered below 2^31.
INLINE u64 key_of(u32 bits, u32 entry) { return u64(bits) << 32 | ~entry; }
INLINE u32 entry_of(u64 key) { return ~u32(key); }

__shared__ u64 round_keys[THREADS];

// Each warp sorts a run of 32, and each key then finds its place in every run by bisection.
INLINE void sort_round(int count) {
  const bool used = threadIdx.x < count;
  const u64 own = used ? round_keys[threadIdx.x] : 0;
  const int first = warp_number() * 32;
  int rank = used ? 0 : lane_number();
  if (used)
    for (int other = first; other < min(first + 32, count); ++other) rank += round_keys[other] > own;
  __syncwarp();
  round_keys[first + rank] = own;
  __syncthreads();
  if (count <= 32) return;

  rank = 0;
  if (used) {
#pragma unroll 4
    for (int run = 0; run < count; run += 32) {
      int higher = 0;
#pragma unroll
      for (int step = 16; step > 0; step /= 2) higher += round_keys[run + higher + step - 1] > own ? step : 0;
      rank += higher + (round_keys[run + higher] > own);
    }
  }
  __syncthreads();
  if (used) round_keys[rank] = own;
  __syncthreads();
}

// Entries has scan(low, high, visit), which calls visit(key) in some thread for each key in [low, high].
template <class Entries>
struct Ranking {
  Entries entries;
  u64 lowest;     // No key is below it.
  int left = -1;  // How many have not had their round, or -1 if that is not known yet.
  u64 high = ~0ull;

  INLINE bool done() const { return left == 0; }

  // Sorts the next keys into round_keys, and returns how many: all that are left, or at least `wanted`.
  INLINE int next_round(int wanted) {
    u64 low = lowest;
    int count;
    for (;;) {
      if (left > THREADS) low = find_bound(wanted);
      count = collect(low);
      if (left < 0) left = count;
      if (count <= THREADS) break;
    }
    left -= count;
    high = low - 1;
    sort_round(count);
    return count;
  }

  INLINE int collect(u64 low) const {
    __shared__ int found;
    __syncthreads();
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    entries.scan(low, high, [&](u64 key) {
      const int slot = atomicAdd(&found, 1);
      if (slot < THREADS) round_keys[slot] = key;
    });
    __syncthreads();
    return found;
  }

  // A bound with from `wanted` to THREADS of the remaining keys at or above it, given that more than THREADS remain.
  INLINE u64 find_bound(int wanted) const {
    __shared__ int bins[THREADS], fitting_bins, fitting_keys;
    u64 bottom = lowest, top = high;
    for (int room = THREADS;;) {
      const int shift = max(__clzll(THREADS - 1) - __clzll(top - bottom), 0);
      bins[threadIdx.x] = 0;
      __syncthreads();
      entries.scan(bottom, top, [&](u64 key) { atomicAdd(&bins[(top - key) >> shift], 1); });
      __syncthreads();
      int total;
      const int own = bins[threadIdx.x], before = running_sum(own, total) - own;
      if (before <= room && before + own > room) fitting_bins = threadIdx.x, fitting_keys = before;
      __syncthreads();
      top -= u64(fitting_bins) << shift;
      room -= fitting_keys;
      if (THREADS - room >= wanted) return top + 1;
      bottom = top - min(top - bottom, (1ull << shift) - 1);  // The first bin that does not fit is split in turn.
    }
  }
};
