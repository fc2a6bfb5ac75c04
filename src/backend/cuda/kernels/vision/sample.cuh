// A thread takes one output element. Expects ROWS, what plane.cuh does, and the Rows Plane, Point and Output.
#include "common/plane.cuh"

extern "C" __global__ __launch_bounds__(256) void vision_sample(void* pictures, void* points, void* output) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  const Point point(points, thread_number());
  Output(output, thread_number())[0] = Around(Plane(pictures, thread_number()).first, point[0], point[1]).sum();
}
