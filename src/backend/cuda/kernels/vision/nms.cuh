// Greedy suppression, one block for each picture. Candidates are taken from the best in rounds of at most one for
// each thread, so there is no limit on how many pass the threshold, and the usual few cost a single round.
// Expects CANDIDATES, CAPACITY, and the Rows Candidates and Kept (numbered by picture and row), Thresholds and Count.
constexpr int THREADS = 1024;

struct Box {
  float left, top, right, bottom, label;

  // Each operation rounds on its own, so that the host's answer is the same at the threshold too.
  INLINE float area() const { return __fmul_rn(right - left, bottom - top); }
  INLINE bool hides(const Box& other, float max_iou) const {
    if (label != other.label) return false;
    const float overlap = __fmul_rn(fmaxf(fminf(right, other.right) - fmaxf(left, other.left), 0),
                                    fmaxf(fminf(bottom, other.bottom) - fmaxf(top, other.top), 0));
    return overlap / (area() + other.area() - overlap) > max_iou;
  }
};

// Orders candidates by score, then the earlier first. No two keys are equal.
INLINE u64 key_of(float score, u32 candidate) {
  const u32 bits = __float_as_uint(score + 0);  // Adding 0 makes -0 into 0.
  return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~candidate;
}

struct Picture {
  void* candidates;
  float min_score;

  INLINE Candidates row(u32 candidate) const { return {candidates, blockIdx.x * CANDIDATES + candidate}; }

  // Calls visit(key) for each candidate above the threshold with a key in [low, high].
  template <class Visit>
  INLINE void scan(u64 low, u64 high, Visit visit) const {
    constexpr int BATCH = CANDIDATES < 9 * THREADS ? ceil_div(CANDIDATES, THREADS) : 9;
    for (u32 first = threadIdx.x; first < CANDIDATES; first += BATCH * THREADS) {
      float scores[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) scores[i] = row(min(first + i * THREADS, CANDIDATES - 1))[4];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        const u64 key = key_of(scores[i], first + i * THREADS);
        if (first + i * THREADS < CANDIDATES && scores[i] > min_score && key >= low && key <= high) visit(key);
      }
    }
  }
};

// A bound such that between 1 and THREADS keys lie in [bound, high], given that more than THREADS lie in [low, high].
INLINE u64 find_bound(const Picture& picture, u64 low, u64 high) {
  __shared__ int counts[THREADS], warp_totals[32], fitting_bins, fitting_keys;
  for (;;) {
    const int shift = max(64 - __clzll(high - low) - 10, 0);  // Bin b has the keys with (high - key) >> shift == b.
    counts[threadIdx.x] = 0;
    if (threadIdx.x == 0) fitting_bins = fitting_keys = 0;
    __syncthreads();
    picture.scan(low, high, [&](u64 key) { atomicAdd(&counts[(high - key) >> shift], 1); });
    __syncthreads();
    int running = counts[threadIdx.x];
    for (int distance = 1; distance < 32; distance *= 2) {
      const int before = __shfl_up_sync(WHOLE_WARP, running, distance);
      if (threadIdx.x % 32 >= distance) running += before;
    }
    if (threadIdx.x % 32 == 31) warp_totals[threadIdx.x / 32] = running;
    __syncthreads();
    for (int warp = 0; warp < threadIdx.x / 32; ++warp) running += warp_totals[warp];
    if (running > THREADS && running - counts[threadIdx.x] <= THREADS)
      fitting_bins = threadIdx.x, fitting_keys = running - counts[threadIdx.x];
    __syncthreads();
    const int bins = fitting_bins, keys = fitting_keys;
    __syncthreads();
    high -= u64(bins) << shift;
    if (keys > 0) return high + 1;
    // The first bin that has any keys has too many: look inside it.
    low = high - min(high - low, (1ull << shift) - 1);
  }
}

extern "C" __global__ __launch_bounds__(THREADS) void vision_nms(void* candidates, void* thresholds, void* kept_rows,
                                                                 void* counts) {
  extern __shared__ Box kept[];  // CAPACITY + 1 of them.
  __shared__ u64 keys[THREADS], sorted[THREADS];
  __shared__ int found, kept_after[32];
  await_inputs();
  const Thresholds threshold(thresholds, blockIdx.x);
  const Picture picture{candidates, threshold[0]};
  const float max_iou = threshold[1];
  const int lane = threadIdx.x % 32;

  const auto collect = [&](u64 low, u64 high) {
    __syncthreads();
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    picture.scan(low, high, [&](u64 key) {
      const int slot = atomicAdd(&found, 1);
      if (slot < THREADS) keys[slot] = key;
    });
    __syncthreads();
    return found;
  };

  int kept_count = 0;
  for (u64 high = ~0ull, low = 1; low != 0 && kept_count <= CAPACITY; high = low - 1) {
    low = 0;
    int count = collect(low, high);
    if (count > THREADS) count = collect(low = find_bound(picture, key_of(picture.min_score, ~0u), high), high);

    bool alive = threadIdx.x < count;
    if (alive) {
      const u64 own = keys[threadIdx.x];
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < count; ++other) rank += keys[other] > own;
      sorted[rank] = own;
    }
    __syncthreads();
    const u32 candidate = alive ? ~u32(sorted[threadIdx.x]) : 0;
    const Candidates row = picture.row(candidate);
    const Box box = alive ? Box{row[0], row[1], row[2], row[3], row[5]} : Box{};
    const float score = alive ? float(row[4]) : 0;

    // Each warp in turn settles its own 32, while the later ones catch up with what has been kept.
    int checked = 0, slot = CAPACITY;
    for (int warp = 0; warp * 32 < count && kept_count <= CAPACITY; ++warp) {
      for (; alive && checked < kept_count; ++checked) alive = !kept[checked].hides(box, max_iou);
      if (threadIdx.x / 32 == warp) {
        for (u32 left; (left = __ballot_sync(WHOLE_WARP, alive)) != 0 && kept_count <= CAPACITY; ++kept_count) {
          if (lane == __ffs(left) - 1) kept[slot = kept_count] = box, alive = false;
          __syncwarp();
          alive = alive && !kept[kept_count].hides(box, max_iou);
        }
        if (lane == 0) kept_after[warp] = kept_count;
      }
      __syncthreads();
      kept_count = kept_after[warp];
    }
    if (slot < CAPACITY) {
      const float fields[7] = {box.left, box.top, box.right, box.bottom, score, box.label, float(candidate)};
#pragma unroll
      for (int i = 0; i < 7; ++i) Kept(kept_rows, blockIdx.x * CAPACITY + slot)[i] = fields[i];
    }
  }

  for (int i = kept_count * 7 + threadIdx.x; i < CAPACITY * 7; i += THREADS)
    Kept(kept_rows, blockIdx.x * CAPACITY + i / 7)[i % 7] = 0.f;
  if (threadIdx.x == 0) Count(counts, blockIdx.x)[0] = kept_count;
}
