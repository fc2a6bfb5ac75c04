// Expects ROWS, LENGTH, LANES, Input, Scale, Bias, Output and epsilon().
extern "C" __global__ __launch_bounds__(256) void rows_normalize(void* input, void* scales, void* biases,
                                                                 void* output) {
  const Team<LANES> team;
  await_inputs();
  if (team.row >= ROWS) return;
  const Input x(input, team.row);
  const Scale scale(scales, team.row);
  const Bias bias(biases, team.row);
  const Output y(output, team.row);
  float sum = 0, squares = 0;
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) sum += x[i];
  const float mean = team.sum(sum) / LENGTH;
  // A second pass, since the mean of squares less the square of the mean cancels badly.
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) squares += (x[i] - mean) * (x[i] - mean);
  const float inverse = rsqrtf(team.sum(squares) / LENGTH + epsilon());
#pragma unroll 8
  for (int i = team.lane; i < LENGTH; i += LANES) y[i] = (x[i] - mean) * inverse * scale[i] + bias[i];
}
