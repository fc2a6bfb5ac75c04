// A team takes one candidate. Expects ROWS, LENGTH (classes), LANES, CENTRED, HAS_OBJECTNESS, and the Rows Scores,
// Boxes, Objectness and Output.
extern "C" __global__ __launch_bounds__(256) void vision_decode_boxes(void* scores, void* boxes, void* objectness,
                                                                      void* output) {
  const Team<LANES> team;
  await_inputs();
  if (team.row >= ROWS) return;
  const auto box = Boxes(boxes, team.row).load<4>();
  const float certainty = HAS_OBJECTNESS ? float(Objectness(objectness, team.row)[0]) : 1;
  float best;
  const int best_class = team.find_extreme<LENGTH, false>(Scores(scores, team.row), best);
  if (team.lane != 0) return;
  const Output row(output, team.row);
#pragma unroll
  for (int axis = 0; axis < 2; ++axis) {
    const float first = box[axis], second = box[axis + 2];
    row[axis] = CENTRED ? first - second / 2 : first;
    row[axis + 2] = CENTRED ? first + second / 2 : second;
  }
  row[4] = best * certainty;
  row[5] = best_class;
}
