// Expects ROWS, LENGTH, LANES, Input and Output.
extern "C" __global__ __launch_bounds__(256) void rows_softmax(void* input, void* output) {
  const Team<LANES> team;
  await_inputs();
  if (team.row >= ROWS) return;
  const Input x(input, team.row);
  const Output y(output, team.row);
  float highest = -infinity(), total = 0;
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) highest = fmaxf(highest, x[i]);
  highest = team.reduce(highest, fmaxf);
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) total += __expf(x[i] - highest);
  const float inverse = 1 / team.sum(total);
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) y[i] = __expf(x[i] - highest) * inverse;
}
