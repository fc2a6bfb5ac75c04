// Expects ROWS, LENGTH, LANES, Input, Output, Sum (float or i64), and KIND as in ops::Reduce::Kind.
enum Kind { SUM, MEAN, MAX, MIN, PRODUCT, ARG_MAX, ARG_MIN };

extern "C" __global__ __launch_bounds__(256) void rows_reduce(void* input, void* output) {
  const Team<LANES> team;
  await_inputs();
  if (team.row >= ROWS) return;
  const Input x(input, team.row);
  Sum result = KIND == PRODUCT;
  int position = 0;
  if (KIND == SUM || KIND == MEAN || KIND == PRODUCT) {
    const auto combine = [](Sum a, Sum b) { return KIND == PRODUCT ? a * b : a + b; };
#pragma unroll 8
    for (int i = team.lane; i < LENGTH; i += LANES) result = combine(result, x[i]);
    result = team.reduce(result, combine);
    if (KIND == MEAN) result = Div(result, Sum(LENGTH));
  } else {
    position = team.find_extreme < LENGTH, KIND == MIN || KIND == ARG_MIN > (x, result);
  }
  if (team.lane == 0) Output(output, team.row)[0] = KIND == ARG_MAX || KIND == ARG_MIN ? position : result;
}
