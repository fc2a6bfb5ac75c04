// Any element-wise expression, and so any strided copy. A thread takes one row of LENGTH elements.
// Expects ROWS, LENGTH, Output, Result (the expression's type), INPUTS, and compute(inputs, row, results).
struct Inputs {
  void* views[INPUTS];
};

extern "C" __global__ __launch_bounds__(256) void rows_map(void* output, const Inputs inputs) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  Result results[LENGTH];
  compute(inputs.views, thread_number(), results);
  Output(output, thread_number()).store(results);
}
