// Runs a registered operator's function. Expects THREADS, OPERANDS, and call_custom(thread, views).
struct Operands {
  void* views[OPERANDS];
};

extern "C" __global__ __launch_bounds__(256) void custom_call(const Operands operands) {
  await_inputs();
  if (thread_number() < THREADS) call_custom(thread_number(), operands.views);
}
