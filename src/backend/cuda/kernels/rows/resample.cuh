// A thread takes one output element. Expects ROWS, SIZE (of the data's axis), TAPS, Data, Positions, Weights, Output.
extern "C" __global__ __launch_bounds__(256) void rows_resample(void* data, void* positions, void* weights,
                                                                void* output) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  const Data x(data, thread_number());
  const Positions position(positions, thread_number());
  const Weights weight(weights, thread_number());
  float sum = 0;
#pragma unroll 8
  for (int tap = 0; tap < TAPS; ++tap) sum += weight[tap] * x[min(max(position[tap], 0), SIZE - 1)];
  Output(output, thread_number())[0] = sum;
}
