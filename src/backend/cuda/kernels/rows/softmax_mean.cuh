// A thread takes a row. Expects ROWS, LENGTH, PADDED_LENGTH (a power of two), Input, Output and weight(i).
extern "C" __global__ __launch_bounds__(256) void rows_softmax_mean(void* input, void* output) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  const auto bins = Input(input, thread_number()).load<PADDED_LENGTH, LENGTH>();
  float highest = -infinity(), total = 0, weighted = 0;
#pragma unroll
  for (int i = 0; i < LENGTH; ++i) highest = fmaxf(highest, bins[i]);
#pragma unroll
  for (int i = 0; i < LENGTH; ++i) {
    const float share = exp2_approx((bins[i] - highest) * LOG2_E);
    total += share;
    weighted += share * weight(i);
  }
  Output(output, thread_number())[0] = __fdividef(weighted, total);
}
