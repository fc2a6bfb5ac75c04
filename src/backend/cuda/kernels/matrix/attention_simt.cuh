// Attention without tensor cores, all in FP32, with a running softmax. A block takes 16 TM queries, and the keys 32 at
// a time. Eight adjacent threads share TM queries: each has four of their scores, and an eighth of their results.
// Expects T, TM, and what matrix/attention.cuh does but WARPS and SPLIT.
constexpr int THREADS = 128, QUERIES = 16 * TM, KEYS = 32, BLOCKS_IN_HEAD = ceil_div(ROWS, QUERIES);

// One thread's share of COUNT rows, on their way to shared memory. Past the last row, that one is repeated.
template <int COUNT, int LENGTH>
struct RowsInFlight {
  static constexpr int ROW_RUNS = LENGTH / 4, RUNS = COUNT * ROW_RUNS / THREADS;
  Vector<T, 4> runs[RUNS];

  template <class Layout>
  INLINE void fetch(const T* rows, int first, int last) {
#pragma unroll
    for (int i = 0; i < RUNS; ++i) {
      const u32 run = threadIdx.x + i * THREADS;
      runs[i] =
          load_vector<4>(rows + Layout::offset(0, 0, min(first + int(run / ROW_RUNS), last)) + run % ROW_RUNS * 4);
    }
  }

  INLINE void deliver(float (&rows)[COUNT][LENGTH + 4]) const {
#pragma unroll
    for (int i = 0; i < RUNS; ++i) {
      const u32 run = threadIdx.x + i * THREADS;
      const float numbers[4] = {runs[i][0], runs[i][1], runs[i][2], runs[i][3]};
      store_vector(&rows[run / ROW_RUNS][run % ROW_RUNS * 4], numbers);
    }
  }
};

// The padding puts adjacent rows into different banks.
struct alignas(16) Shared {
  float queries[QUERIES][DEPTH + 4], keys[KEYS][DEPTH + 4], values[KEYS][WIDTH + 4], weights[QUERIES][KEYS + 4];
};

struct Partial {
  float highest[TM], total[TM];  // `total` covers the thread's own keys.
  float sums[TM][WIDTH / 32][4];
};

INLINE int query_of(int i) { return threadIdx.x / 8 + 16 * i; }

INLINE void weigh_keys(Partial& partial, Shared& shared, int first_key) {
  const int lane = threadIdx.x % 8;
  float scores[TM][4] = {};
#pragma unroll 4
  for (int k = 0; k < DEPTH; k += 4) {
#pragma unroll
    for (int i = 0; i < TM * 4; ++i) {
      const Vector<float, 4> query = load_vector<4>(&shared.queries[query_of(i / 4)][k]);
      const Vector<float, 4> key = load_vector<4>(&shared.keys[lane + i % 4 * 8][k]);
#pragma unroll
      for (int j = 0; j < 4; ++j) scores[i / 4][i % 4] += query[j] * key[j];
    }
  }
#pragma unroll
  for (int i = 0; i < TM; ++i) {
    float highest = partial.highest[i];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      scores[i][j] = first_key + lane + j * 8 < COLUMNS ? scores[i][j] * (scale() * LOG2_E) : -infinity();
      highest = fmaxf(highest, scores[i][j]);
    }
    highest = Team<8>().reduce(highest, fmaxf);
    const float factor = exp2_approx(partial.highest[i] - highest);
    partial.highest[i] = highest;
    partial.total[i] *= factor;
#pragma unroll
    for (int j = 0; j < WIDTH / 8; ++j) partial.sums[i][j / 4][j % 4] *= factor;
#pragma unroll
    for (int j = 0; j < 4; ++j)
      partial.total[i] += shared.weights[query_of(i)][lane + j * 8] = exp2_approx(scores[i][j] - highest);
  }
}

INLINE void add_values(Partial& partial, const Shared& shared) {
#pragma unroll 2
  for (int first = 0; first < KEYS; first += 4) {
#pragma unroll
    for (int i = 0; i < TM; ++i) {
      const Vector<float, 4> weights = load_vector<4>(&shared.weights[query_of(i)][first]);
#pragma unroll
      for (int n = 0; n < WIDTH / 8; ++n) {
        const int key = n % 4, run = n / 4;
        const Vector<float, 4> value = load_vector<4>(&shared.values[first + key][run * 32 + threadIdx.x % 8 * 4]);
#pragma unroll
        for (int j = 0; j < 4; ++j) partial.sums[i][run][j] += weights[key] * value[j];
      }
    }
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void matrix_attention_simt(const T* queries, const T* keys,
                                                                            const T* values, T* output) {
  __shared__ Shared shared;
  const int head = blockIdx.x / BLOCKS_IN_HEAD % HEADS, picture = blockIdx.x / (BLOCKS_IN_HEAD * HEADS);
  const int first_query = blockIdx.x % BLOCKS_IN_HEAD * QUERIES;
  RowsInFlight<QUERIES, DEPTH> own;
  RowsInFlight<KEYS, DEPTH> next_keys;
  RowsInFlight<KEYS, WIDTH> next_values;
  const auto fetch = [&](int first) {
    next_keys.fetch<Keys>(keys + Keys::offset(picture, head, 0), first, COLUMNS - 1);
    next_values.fetch<Values>(values + Values::offset(picture, head, 0), first, COLUMNS - 1);
  };
  await_inputs();
  own.fetch<Queries>(queries + Queries::offset(picture, head, 0), first_query, ROWS - 1);
  fetch(0);
  own.deliver(shared.queries);

  Partial partial{};
#pragma unroll
  for (int i = 0; i < TM; ++i) partial.highest[i] = -infinity();
#pragma unroll 1
  for (int first = 0; first < COLUMNS; first += KEYS) {
    next_keys.deliver(shared.keys);
    next_values.deliver(shared.values);
    __syncthreads();
    if (first + KEYS < COLUMNS) fetch(first + KEYS);
    weigh_keys(partial, shared, first);
    __syncwarp();
    add_values(partial, shared);
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < TM; ++i) {
    const float inverse = 1 / Team<8>().sum(partial.total[i]);
    const int row = first_query + query_of(i);
#pragma unroll
    for (int run = 0; run < WIDTH / 32; ++run) {
#pragma unroll
      for (int j = 0; j < 4; ++j) partial.sums[i][run][j] *= inverse;
      if (row < ROWS)
        store_vector(output + Output::offset(picture, head, row) + run * 32 + threadIdx.x % 8 * 4,
                     partial.sums[i][run]);
    }
  }
}
