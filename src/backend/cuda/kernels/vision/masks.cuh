// A thread makes a word: 32 pixels of one row of one mask. The threads of a warp take the rows of one strip, so they
// read the same few cells. Each of a picture's BLOCKS works out for itself where each object's words start.
// Expects OBJECTS, CAPACITY, BLOCKS, CANDIDATES, the input's WIDTH and HEIGHT, the planes' COLUMNS, ROWS, PLANES,
// PLANE_STRIDE, Plane (their type) and Cells, CHUNK (planes that load as one vector), HAS_COEFFICIENTS, and the Rows
// Kept and Coefficients (numbered by picture and row), Frames and Output.
constexpr int THREADS = 256;

struct FrameAxis {
  int pixels, offset, resized;
  float ratio;

  INLINE FrameAxis(const Frames& frame, int first)
      : pixels(frame[first]),
        offset(frame[first + 1]),
        resized(frame[first + 2]),
        ratio(__int_as_float(frame[first + 3])) {}

  INLINE int pixel_from(float coordinate) const {
    return min(int(fminf(fmaxf(ceilf(__fdiv_rn(coordinate - offset, ratio) - 0.5f), 0), pixels)), pixels);
  }
  INLINE float step() const { return __fdiv_rn(resized, pixels); }
  template <int CELLS, int INPUT>
  INLINE float cell_at(int pixel, float step) const {
    constexpr float SCALE = float(CELLS) / float(INPUT);
    return fminf(fmaxf(fmaf(fmaf(pixel + 0.5f, step, offset), SCALE, -0.5f), 0), CELLS - 1);
  }
};

struct Rectangle {
  int left, top, width, height;

  INLINE i64 words() const { return i64((width + 31) / 32) * height; }
};

// One object's values on the planes' grid.
struct ObjectMap {
  const Plane* planes;
  float weights[HAS_COEFFICIENTS ? PLANES : 1];

  INLINE ObjectMap(void* all_planes, void* coefficients, u32 picture, int candidate)
      : planes(static_cast<const Plane*>(all_planes) + Cells::offset(picture, 0, 0) +
               (HAS_COEFFICIENTS ? 0 : i64(candidate) * PLANE_STRIDE)) {
    const Coefficients row(coefficients, picture * CANDIDATES + candidate);
#pragma unroll
    for (int i = 0; i < (HAS_COEFFICIENTS ? PLANES : 0); ++i) weights[i] = row[i];
  }

  INLINE float at(int row, int column) const {
    const Plane* cell = planes + Cells::offset(0, row, column);
    if (!HAS_COEFFICIENTS) return float(*cell) - 0.5f;
    float sum = 0;
#pragma unroll
    for (int first = 0; first < (HAS_COEFFICIENTS ? PLANES : 0); first += CHUNK) {
      const auto values = load_vector<CHUNK>(cell + i64(first) * PLANE_STRIDE);
#pragma unroll
      for (int i = 0; i < CHUNK; ++i) sum = fmaf(weights[first + i], float(values[i]), sum);
    }
    return sum;
  }
};

INLINE u32 word_of(const ObjectMap& map, const FrameAxis& across, float down, int first_pixel, int bits) {
  const int above = int(down), below = min(above + 1, ROWS - 1);
  const auto value = [&](int column) {
    const float first = map.at(above, column);
    return first + (map.at(below, column) - first) * (down - above);
  };
  const float step = across.step();
  u32 word = 0;
  int held = -2;
  float before = 0, after = 0;
#pragma unroll 1
  for (int bit = 0; bit < bits; ++bit) {
    const float position = across.cell_at<COLUMNS, WIDTH>(first_pixel + bit, step);
    const int column = int(position);
    if (column != held) {
      before = column == held + 1 ? after : value(column);
      after = value(min(column + 1, COLUMNS - 1));
      held = column;
    }
    word |= u32(before + (after - before) * (position - column) > 0) << bit;
  }
  return word;
}

extern "C" __global__ __launch_bounds__(THREADS) void vision_masks(void* kept, void* frames, void* planes,
                                                                   void* coefficients, void* output) {
  constexpr int EACH = ceil_div(OBJECTS, THREADS);
  __shared__ Rectangle areas[OBJECTS];
  __shared__ int candidates[OBJECTS];
  __shared__ i64 ends[OBJECTS], warp_totals[THREADS / 32];
  await_inputs();
  const u32 picture = blockIdx.x / BLOCKS, block = blockIdx.x % BLOCKS;
  const Frames frame(frames, picture);
  const FrameAxis across(frame, 0), down(frame, 4);
  const i64 page_start = i64(frame[8]) * CAPACITY;
  const Output out(output, picture);

  const int first = threadIdx.x * EACH, last = min(first + EACH, OBJECTS);
  i64 own = 0;
  for (int object = first; object < last; ++object) {
    const Kept row(kept, picture * OBJECTS + object);
    const int left = across.pixel_from(row[0]), top = down.pixel_from(row[1]);
    const Rectangle area{left, top, max(across.pixel_from(row[2]) - left, 0), max(down.pixel_from(row[3]) - top, 0)};
    areas[object] = area;
    candidates[object] = min(max(int(float(row[6])), 0), CANDIDATES - 1);
    ends[object] = own += area.words();
    if (block == 0)
      out[4 * object] = left, out[4 * object + 1] = top, out[4 * object + 2] = area.width,
              out[4 * object + 3] = area.height;
  }
  i64 running = own;
  for (int distance = 1; distance < 32; distance *= 2) {
    const i64 before = __shfl_up_sync(WHOLE_WARP, running, distance);
    if (threadIdx.x % 32 >= distance) running += before;
  }
  if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = running;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / 32; ++warp) running += warp_totals[warp];
  for (int object = first; object < last; ++object) ends[object] += running - own;
  __syncthreads();

  for (int place = block * THREADS + threadIdx.x; place < CAPACITY; place += BLOCKS * THREADS) {
    const i64 number = page_start + place;
    u32 word = 0;
    if (number < ends[OBJECTS - 1]) {
      int object = 0;  // The first whose words end after this one.
      for (int high = OBJECTS - 1; object < high;) {
        const int middle = (object + high) / 2;
        if (ends[middle] > number)
          high = middle;
        else
          object = middle + 1;
      }
      const Rectangle area = areas[object];
      const u32 within = number - (ends[object] - area.words());
      const int column = within / area.height * 32, y = area.top + within % area.height;
      word = word_of(ObjectMap(planes, coefficients, picture, candidates[object]), across,
                     down.cell_at<ROWS, HEIGHT>(y, down.step()), area.left + column, min(area.width - column, 32));
    }
    out[4 * OBJECTS + place] = word;
  }
}
