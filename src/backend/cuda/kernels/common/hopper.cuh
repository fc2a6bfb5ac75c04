// Hopper's barriers, copy engine and warp-group products. Addresses in shared memory are 32-bit numbers.
#pragma once

#include "common/numbers.cuh"

struct alignas(64) TensorMap {
  u64 bits[16];
};

struct Barrier {
  u32 address;

  INLINE Barrier operator[](int i) const { return {address + 8 * i}; }
  INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  INLINE void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  INLINE void arrive_expecting(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  // Until the barrier has completed for the time numbered `phase`, from 0. The caller is at most one phase ahead.
  INLINE void await(u32 phase) const {
    asm volatile(
        "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN; }" ::"r"(address),
        "r"(phase & 1)
        : "memory");
  }
};

// Makes this thread's writes to shared memory visible to the copy engine and the tensor cores.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void prefetch(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

// Into the L2 cache.
INLINE void prefetch(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

INLINE void copy_bytes(u32 to, const void* from, u32 bytes, Barrier done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(done.address)
               : "memory");
}

INLINE void copy_box(u32 to, const TensorMap* map, int channel, int pixel, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          to),
      "l"(map), "r"(done.address), "r"(channel), "r"(pixel)
      : "memory");
}

INLINE void copy_box(u32 to, const TensorMap* map, int channel, int x, int y, int picture, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(picture)
      : "memory");
}

// One filter tap of consecutive windows, of which the first has its corner at (x, y).
INLINE void copy_im2col(u32 to, const TensorMap* map, int channel, int x, int y, int picture, u16 tap_x, u16 tap_y,
                        Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(done.address), "r"(channel), "r"(x), "r"(y), "r"(picture), "h"(tap_x), "h"(tap_y)
      : "memory");
}

// Describes a matrix in shared memory by the bytes between its 8x8 blocks. `swizzle_bytes` is 0, 32, 64 or 128.
// Adding n to a descriptor moves its matrix by 16 n bytes.
INLINE u64 matrix_descriptor(u32 address, u32 k_stride, u32 row_group_stride, int swizzle_bytes) {
  const u64 swizzle = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  return (address & 0x3ffff) >> 4 | u64(k_stride >> 4) << 16 | u64(row_group_stride >> 4) << 32 | swizzle << 62;
}

// Sums of 64 rows by 2 COUNT columns, over 32 bytes of depth. `a` is a descriptor or four registers. The instruction
// names each of its sums, which no template can spell, so a kernel's generated text has the overloads that it needs.
template <class Sum, int COUNT, class Left>
__device__ void wgmma(Sum (&sums)[COUNT], const Left& a, u64 b, bool accumulate);

INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING>
INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving accesses to registers among the asynchronous products, which would serialise them.
INLINE void pin(float& number) { asm volatile("" : "+f"(number)::"memory"); }
INLINE void pin(int& number) { asm volatile("" : "+r"(number)::"memory"); }
INLINE void pin(u32& number) { asm volatile("" : "+r"(number)::"memory"); }
template <class T, int COUNT>
INLINE void pin(T (&numbers)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) pin(numbers[i]);
}

// `weights` are the sum of TERMS matrices in shared memory, each as [16 bytes of depth][column][16 bytes]. It waits for
// the result.
template <int TERMS = 1, int COUNT, int DEPTH>
INLINE void multiply_from_registers(float (&sums)[COUNT], u32 (&pairs)[DEPTH][4], u32 weights) {
  const u64 b = matrix_descriptor(weights, COUNT * 32, 128, 0);
  pin(pairs), pin(sums);
  begin_products();
#pragma unroll
  for (int k = 0; k < TERMS * DEPTH; ++k) wgmma(sums, pairs[k % DEPTH], b + k * COUNT * 4, k > 0);
  commit_products();
  await_products<0>();
  pin(pairs), pin(sums);
}

// Barriers for a part of the block. Number 0 belongs to __syncthreads().
INLINE void sync_threads(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
INLINE void signal_threads(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
