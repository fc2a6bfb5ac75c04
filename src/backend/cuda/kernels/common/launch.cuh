// With dependent launch, a kernel starts while those before it still run. It may read weights at once, but every
// thread that touches an activation must first call await_inputs(), or hear from one that did. For the same reason
// activations are never read through __ldg or __restrict__ pointers, which let loads move up.
#pragma once

#include "common/numbers.cuh"

// Waits until the kernels before this one have finished, then lets those after it start.
INLINE void await_inputs() {
#if ARCHITECTURE >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE u64 thread_number() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
