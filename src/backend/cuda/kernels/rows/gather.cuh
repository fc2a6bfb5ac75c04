// A thread takes one output element. Expects ROWS, SIZE (of the data's axis), Data, Indices and Output.
extern "C" __global__ __launch_bounds__(256) void rows_gather(void* data, void* indices, void* output) {
  await_inputs();
  if (thread_number() >= ROWS) return;
  const i64 given = Indices(indices, thread_number())[0];
  const int index = min(max(given < 0 ? given + SIZE : given, 0ll), SIZE - 1ll);
  Output(output, thread_number())[0] = Data(data, thread_number())[index];
}
