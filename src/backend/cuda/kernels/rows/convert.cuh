// From a caller's real type to a graph's, or back. It runs on its own, outside any graph. Expects From and To.
extern "C" __global__ __launch_bounds__(256) void rows_convert(const From* from, To* to, u64 count) {
  if (thread_number() < count) to[thread_number()] = float(from[thread_number()]);
}
