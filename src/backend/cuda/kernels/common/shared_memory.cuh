// Moving data into shared memory in the background (from sm_80), and out of it for the tensor cores (from sm_75).
#pragma once

#include "common/numbers.cuh"

// Add offsets to the result, not to the pointer. Given 64-bit generic addresses to narrow, NVRTC 13.0 has scheduled
// the instructions wrongly, and stored to the address's upper half.
INLINE u32 shared_address(const void* pointer) {
#if __CUDACC_VER_MAJOR__ >= 11
  return __cvta_generic_to_shared(pointer);
#else
  u32 address;
  asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }" : "=r"(address) : "l"(pointer));
  return address;
#endif
}

// Fills 16 bytes: the first `bytes` from global memory, and the rest with zeros. REREAD keeps them in the L1 cache.
template <bool REREAD>
INLINE void start_copy(u32 to, const void* from, int bytes = 16) {
  if (REREAD) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
  }
}

INLINE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until at most PENDING of this thread's groups are still on their way.
template <int PENDING>
INLINE void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four matrices of 8 rows of 16 bytes. Lane l names row l % 8 of matrix l / 8, and gets word l % 4 of row l / 4 of
// each.
INLINE void load_matrices(u32 (&words)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}
