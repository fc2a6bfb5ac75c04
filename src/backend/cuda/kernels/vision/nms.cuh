// One block for each picture. Entries come from the best in rounds of at most one for each thread, so there is no limit
// on how many pass the threshold, and the usual few cost a single round.
// Expects what ranking.cuh and overlap.cuh do, CANDIDATES, FIELDS, CLASSES (0 if a row is one entry), CAPACITY,
// ENTRANTS, GREEDY, INCLUSIVE_SCORE, and the Rows Candidates, Scores and Kept (numbered by picture and row), Thresholds
// and Count.
#include "common/ranking.cuh"
#include "vision/overlap.cuh"

constexpr int SCORE = 4, LABEL = 5, ANGLE = 6, KEPT_ANGLE = 7;
constexpr u32 ENTRIES_OF_ROW = CLASSES > 0 ? CLASSES : 1;

constexpr int MOST_BATCH = CLASSES > 0 ? 5 : 11;  // The list of rows must fit in 48 KiB with all the rest.
constexpr int BATCH = CANDIDATES < MOST_BATCH * THREADS ? ceil_div(CANDIDATES, THREADS) : MOST_BATCH;
__shared__ u16 listed_rows[CLASSES > 0 ? BATCH* THREADS : 1];
__shared__ int listed_count;

struct Picture {
  void* candidates;
  void* class_scores;
  float min_score;

  INLINE Candidates row(u32 candidate) const { return {candidates, blockIdx.x * CANDIDATES + candidate}; }
  INLINE bool passes(float score) const { return INCLUSIVE_SCORE ? score >= min_score : score > min_score; }

  INLINE float score_of(u32 entry) const {
    if (CLASSES == 0) return row(entry)[SCORE];
    return Scores(class_scores, blockIdx.x * CANDIDATES + entry / ENTRIES_OF_ROW)[entry % ENTRIES_OF_ROW];
  }

  INLINE Box box(u32 entry) const {
    const Candidates fields = row(entry / ENTRIES_OF_ROW);
    return box_of(fields, CLASSES > 0 ? float(entry % ENTRIES_OF_ROW) : float(fields[LABEL]), ANGLE);
  }

  // Calls visit(candidate, score) for those of BATCH * THREADS rows that pass. Their loads are in flight together.
  template <class Visit>
  INLINE void scan_rows(u32 start, Visit visit) const {
    const u32 first = start + threadIdx.x;
    float scores[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) scores[i] = row(min(first + i * THREADS, u32(CANDIDATES - 1)))[SCORE];
#pragma unroll
    for (int i = 0; i < BATCH; ++i)
      if (first + i * THREADS < CANDIDATES && passes(scores[i])) visit(first + i * THREADS, scores[i]);
  }

  // Lists the rows whose best score could be in range, and shares out their pairs.
  template <class Visit>
  INLINE void scan_pairs(u32 start, u64 low, Visit visit) const {
    __syncthreads();
    if (threadIdx.x == 0) listed_count = 0;
    __syncthreads();
    scan_rows(start, [&](u32 candidate, float best) {
      if (key_of(ordered_bits(best), 0) >= low) listed_rows[atomicAdd(&listed_count, 1)] = candidate - start;
    });
    __syncthreads();
    constexpr int LOADS = 4;
    const u32 pairs = listed_count * ENTRIES_OF_ROW;
    for (u32 first = threadIdx.x; first < pairs; first += LOADS * THREADS) {
      u32 entries[LOADS];
      float scores[LOADS], bests[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; ++i) {
        const u32 pair = min(first + i * THREADS, pairs - 1), candidate = start + listed_rows[pair / ENTRIES_OF_ROW];
        entries[i] = candidate * ENTRIES_OF_ROW + pair % ENTRIES_OF_ROW;
        scores[i] = score_of(entries[i]);
        bests[i] = row(candidate)[SCORE];
      }
#pragma unroll
      for (int i = 0; i < LOADS; ++i)
        if (first + i * THREADS < pairs && passes(scores[i]) && scores[i] <= bests[i]) visit(entries[i], scores[i]);
    }
  }

  template <class Visit>
  INLINE void scan(u64 low, u64 high, Visit visit) const {
    const auto offer = [&](u32 entry, float score) {
      const u64 key = key_of(ordered_bits(score), entry);
      if (key >= low && key <= high) visit(key);
    };
    for (u32 start = 0; start < CANDIDATES; start += BATCH * THREADS) {
      if (CLASSES > 0)
        scan_pairs(start, low, offer);
      else
        scan_rows(start, offer);
    }
  }
};

// The boxes that entries are being compared with.
struct Rivals {
  float4 shapes[THREADS];
  float labels[THREADS];
  float covariances[TURNED ? THREADS : 1];

  INLINE void put(int at, const Box& box) {
    shapes[at] = box.shape;
    labels[at] = box.label;
    if (TURNED) covariances[at] = box.covariance;
  }

  // A bit for each of up to 32 that overlaps the probe. With ANY, only whether there is one can be relied on.
  template <bool ANY>
  INLINE u32 overlapping(const Probe& probe, int first, int end) const {
    u32 near = 0, found = 0;
    const int count = min(end - first, 32);
#pragma unroll 4
    for (int i = 0; i < count; ++i) near |= u32(probe.is_near(shapes[first + i], labels[first + i])) << i;
    for (; near != 0 && !(ANY && found != 0); near &= near - 1) {
      const int i = __ffs(near) - 1;
      found |= u32(probe.overlaps({shapes[first + i], covariances[TURNED ? first + i : 0], 0})) << i;
    }
    return found;
  }

  INLINE bool any_overlaps(const Probe& probe, int first, int end) const {
    for (; first < end; first += 32)
      if (overlapping<true>(probe, first, end) != 0) return true;
    return false;
  }
};
__shared__ Rivals rivals;

// Where a thread's entry stands among those of its round that survive.
struct Standing {
  bool survives;
  int better;  // How many survivors come before it.
  int total;
};

INLINE Kept kept_row(void* rows, int slot) { return {rows, blockIdx.x * CAPACITY + slot}; }

INLINE bool outlives_earlier_rounds(const Probe& probe, bool alive, void* kept_rows, int kept) {
  for (int first = 0; first < kept; first += THREADS) {
    __syncthreads();
    if (first + threadIdx.x < kept) {
      const Kept row = kept_row(kept_rows, first + threadIdx.x);
      rivals.put(threadIdx.x, box_of(row, row[LABEL], KEPT_ANGLE));
    }
    __syncthreads();
    alive = alive && !rivals.any_overlaps(probe, 0, min(kept - first, THREADS));
  }
  return alive;
}

// Each warp in turn settles its own 32 entries and packs the survivors into `rivals`, while the later warps catch up
// with those that are there. It stops once more than `room` survive.
INLINE Standing suppress_greedily(const Probe& probe, bool alive, int count, int room) {
  __shared__ int total_after[WARPS];
  __syncthreads();
  rivals.put(threadIdx.x, probe.box);
  __syncwarp();
  const u32 hiders = alive ? rivals.overlapping<false>(probe, warp_number() * 32, threadIdx.x) : 0;

  Standing standing{false, 0, 0};
  for (int warp = 0, checked = 0; warp * 32 < count && standing.total <= room; ++warp) {
    alive = alive && !rivals.any_overlaps(probe, checked, standing.total);
    checked = standing.total;
    if (warp == warp_number()) {
      // Each pass settles at least one more link of every chain of overlaps.
      u32 staying = __ballot_sync(WHOLE_WARP, alive);
      for (u32 last = 0; staying != last;) {
        last = staying;
        staying = __ballot_sync(WHOLE_WARP, alive && (hiders & last) == 0);
      }
      __syncwarp();
      standing.survives = staying >> lane_number() & 1;
      standing.better = standing.total + __popc(staying & ((1u << lane_number()) - 1));
      if (standing.survives) rivals.put(standing.better, probe.box);
      if (lane_number() == 0) total_after[warp] = standing.total + __popc(staying);
      alive = false;
    }
    __syncthreads();
    standing.total = total_after[warp];
  }
  return standing;
}

// Without greed, fewer survive than with it. So only greed's survivors need meet every better entry: those of this
// round, and the `visited` that a fresh ranking gives again.
INLINE Standing strike_by_all(const Probe& probe, int count, Standing standing, Ranking<Picture> replay, int visited) {
  __shared__ bool struck[THREADS];
  const auto strike = [&](const Probe& better, int first) {
    for (; first < standing.total; first += 32)
      for (u32 hit = rivals.overlapping<false>(better, first, standing.total); hit != 0; hit &= hit - 1)
        struck[first + __ffs(hit) - 1] = true;
  };
  struck[threadIdx.x] = false;
  __syncthreads();
  if (threadIdx.x < count && !standing.survives) strike(probe, standing.better);
  while (visited > 0 && standing.total > 0) {
    const int earlier = replay.next_round(THREADS / 2);
    if (threadIdx.x < earlier) strike({replay.entries.box(entry_of(round_keys[threadIdx.x])), probe.threshold}, 0);
    visited -= earlier;
  }
  __syncthreads();
  Standing left{standing.survives && !struck[standing.better], 0, 0};
  left.better = running_sum(left.survives, left.total) - left.survives;
  return left;
}

INLINE void write_entry(const Picture& picture, u32 entry, float label, const Kept& to) {
  const Candidates from = picture.row(entry / ENTRIES_OF_ROW);
  float fields[7] = {from[0], from[1], from[2], from[3], picture.score_of(entry), label, float(entry / ENTRIES_OF_ROW)};
#pragma unroll
  for (int i = 0; i < 7; ++i) to[i] = fields[i];
  for (int i = ANGLE; i < FIELDS; ++i) to[i + 1] = float(from[i]);
}

extern "C" __global__ __launch_bounds__(1024) void vision_nms(void* candidates, void* thresholds, void* class_scores,
                                                              void* kept_rows, void* counts) {
  await_inputs();
  const Thresholds threshold(thresholds, blockIdx.x);
  const Picture picture{candidates, class_scores, threshold[0]};
  const float max_overlap = threshold[1];
  const Ranking<Picture> fresh{picture, u64(ordered_bits(picture.min_score)) << 32};
  Ranking<Picture> ranking = fresh;

  int kept = 0;
  for (int visited = 0; !ranking.done() && visited < ENTRANTS && kept <= CAPACITY;) {
    const int count = min(ranking.next_round(THREADS / 2), ENTRANTS - visited);
    const bool used = threadIdx.x < count;
    const u32 entry = used ? entry_of(round_keys[threadIdx.x]) : 0;
    const Probe probe(picture.box(entry), max_overlap);

    Standing standing{used, int(threadIdx.x), count};
    if (OVERLAP != NO_OVERLAP) {
      const bool alive = outlives_earlier_rounds(probe, used, kept_rows, kept);
      standing = suppress_greedily(probe, alive, count, GREEDY ? CAPACITY - kept : THREADS);
      if (!GREEDY) standing = strike_by_all(probe, count, standing, fresh, visited);
    }
    if (standing.survives && kept + standing.better < CAPACITY)
      write_entry(picture, entry, probe.box.label, kept_row(kept_rows, kept + standing.better));
    kept = min(kept + standing.total, CAPACITY + 1);
    visited += count;
  }

  constexpr u32 WIDTH = FIELDS + 1;
  for (u32 i = kept * WIDTH + threadIdx.x; i < CAPACITY * WIDTH; i += THREADS)
    kept_row(kept_rows, i / WIDTH)[i % WIDTH] = 0.f;
  if (threadIdx.x == 0) Count(counts, blockIdx.x)[0] = kept;
}
