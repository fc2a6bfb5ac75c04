// The course of a tiled convolution, around a Core that multiplies: conv/mma.cuh, conv/wmma.cuh or conv/simt.cuh.
// Beyond conv/tiles.cuh it expects SPLIT: so many teams of a block each take a part of every step's depth.
//
// A Core has multiply(stage) and spill(), which leaves its sums in its team's plane. Unless it IS_OPAQUE it is also a
// Holder, whose thread has RUNS runs of RUN adjacent filters: has(i), row(i), column(i) and take(i, run).
#pragma once

#include "conv/tiles.cuh"

constexpr int TEAM_THREADS = THREADS / SPLIT, TEAM_UNITS = BK / SPLIT, PLANE_PITCH = BN + 4;

INLINE u32 team() { return SPLIT == 1 ? 0 : threadIdx.x / TEAM_THREADS; }
INLINE u32 thread_in_team() { return SPLIT == 1 ? threadIdx.x : threadIdx.x % TEAM_THREADS; }

// Once the products are done, the stages' memory holds a plane of sums for each team.
INLINE int plane_index(int team, int row, int column) { return (team * BM + row) * PLANE_PITCH + column; }
INLINE Sum* in_plane(int team, int row, int column) {
  return reinterpret_cast<Sum*>(stages) + plane_index(team, row, column);
}

template <class Holder>
INLINE void spill_runs(const Holder& holder) {
#pragma unroll
  for (int i = 0; i < Holder::RUNS; ++i) {
    Sum run[Holder::RUN];
    holder.take(i, run);
    store_vector(in_plane(team(), holder.row(i), holder.column(i)), run);
  }
}

// The Holder of the planes, which shares them out among all the block's threads.
struct Planes {
  static constexpr int RUN = 4, ROW_RUNS = BN / RUN, RUNS = ceil_div(BM * ROW_RUNS, THREADS);

  static INLINE u32 index(int i) { return threadIdx.x + i * THREADS; }
  static INLINE bool has(int i) { return (i + 1) * THREADS <= BM * ROW_RUNS || index(i) < BM * ROW_RUNS; }
  static INLINE int row(int i) { return index(i) / ROW_RUNS; }
  static INLINE int column(int i) { return index(THREADS % ROW_RUNS == 0 ? 0 : i) % ROW_RUNS * RUN; }

  static INLINE void take(int i, Sum (&run)[RUN]) {
#pragma unroll
    for (int team = 0; team < SPLIT; ++team) {
      const Vector<Sum, RUN> part = load_vector<RUN>(in_plane(team, row(i), column(i)));
#pragma unroll
      for (int j = 0; j < RUN; ++j) run[j] = team == 0 ? part[j] : run[j] + part[j];
    }
  }
};

// From a Holder's sums to the outputs.
template <class Holder>
class Finisher {
  static constexpr int RUN = Holder::RUN, RUNS = Holder::RUNS, BATCH = 32 / RUN;
  // Operands wait in registers during the products, where there is room.
  static constexpr bool EARLY = RUNS <= BATCH, SCALED = sizeof(Factor) == 1;

 public:
  INLINE Finisher(const Tile& tile, const ConvOperands& operands) : tile_(tile), operands_(operands) {}

  INLINE void prepare() {
#pragma unroll
    for (int i = 0; i < EARLY * RUNS; ++i) load_operands(i);
  }

  // In batches, since the compiler cannot know that a load may move up past a store.
  INLINE void finish(const Holder& holder) {
#pragma unroll
    for (int first = 0; first < RUNS; first += BATCH) {
      float runs[BATCH][RUN];
#pragma unroll
      for (int i = first; i < first + BATCH; ++i)
        if (!EARLY && i < RUNS) load_operands(i);
#pragma unroll
      for (int i = first; i < first + BATCH; ++i)
        if (i < RUNS && Holder::has(i)) compute(holder, i, runs[i - first]);
#pragma unroll
      for (int i = first; i < first + BATCH; ++i)
        if (i < RUNS && Holder::has(i)) store_run(operands_, pixel(i), filter(i), runs[i - first]);
    }
  }

 private:
  INLINE u32 pixel(int i) const { return Holder::has(i) ? tile_.pixel(Holder::row(i)) : OUTPUT_PIXELS; }
  INLINE int filter(int i) const { return tile_.first_filter + Holder::column(i); }

  static INLINE void load_constants(float (&to)[RUN], const float* from) {
#pragma unroll
    for (int j = 0; j < RUN; j += 4) {
      const float4 four = __ldg(reinterpret_cast<const float4*>(from + j));
      to[j] = four.x, to[j + 1] = four.y, to[j + 2] = four.z, to[j + 3] = four.w;
    }
  }

  INLINE void load_operands(int i) {
    load_constants(biases_[i], operands_.bias + edge_of(pixel(i)) * BIAS_PITCH + filter(i));
    if (SCALED) load_constants(scales_[i], operands_.weight_scales + filter(i));
    residuals_[i] = load_residual<RUN>(operands_, pixel(i), filter(i));
  }

  INLINE void compute(const Holder& holder, int i, float (&run)[RUN]) const {
    Sum sums[RUN];
    holder.take(i, sums);
#pragma unroll
    for (int j = 0; j < RUN; ++j) run[j] = fmaf(sums[j], SCALED ? scales_[i][j] : 1, biases_[i][j]);
    finish_run(operands_, filter(i), run, residuals_[i]);
  }

  const Tile& tile_;
  const ConvOperands& operands_;
  float biases_[RUNS][RUN], scales_[RUNS][RUN];
  Vector<Addend, RUN> residuals_[RUNS];
};

// Picks an overload or a type, since C++14 has no `if constexpr`.
template <bool VALUE, class IfTrue = void, class IfFalse = void>
struct Flag {
  using Type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Flag<false, IfTrue, IfFalse> {
  using Type = IfFalse;
};

// With copies in the background: a ring of stages, all but one of which are on their way during the products.
template <class Core, class Prepare>
INLINE void run_steps(Core& core, const Loader& loader, Prepare prepare, Flag<true>) {
  constexpr int AHEAD = STAGES >= STEPS ? STEPS : STAGES - 1;
  // Weights do not depend on the layer before: with dependent launch, they load while it still runs.
  constexpr bool WEIGHTS_FIRST = ARCHITECTURE >= 90;
  const u32 base = shared_address(stages);
#pragma unroll 1
  for (int step = 0; step < WEIGHTS_FIRST * AHEAD; ++step) loader.start_weights(step, base + 16 * STAGE_UNITS * step);
  await_inputs();
#pragma unroll 1
  for (int step = 0; step < AHEAD; ++step) {
    loader.start_pixels(step, base + 16 * STAGE_UNITS * step);
    if (!WEIGHTS_FIRST) loader.start_weights(step, base + 16 * STAGE_UNITS * step);
    close_copy_group();
  }
  prepare();

#pragma unroll 1
  for (int step = 0, stage = 0, idle = STAGES - 1; step < STEPS; ++step) {
    await_copy_groups<AHEAD - 1>();
    __syncthreads();
    if (AHEAD < STEPS && step + AHEAD < STEPS) {
      loader.start_pixels(step + AHEAD, base + 16 * idle * STAGE_UNITS);
      loader.start_weights(step + AHEAD, base + 16 * idle * STAGE_UNITS);
    }
    close_copy_group();
    core.multiply(stage * STAGE_UNITS);
    idle = stage;
    stage = stage + 1 == STAGES ? 0 : stage + 1;
  }
}

// Without them: the next step waits in registers during the products. A second stage saves a barrier.
template <class Core, class Prepare>
INLINE void run_steps(Core& core, const Loader& loader, Prepare prepare, Flag<false>) {
  Loader::Fetched fetched;
  await_inputs();
  loader.fetch(0, fetched);
  prepare();
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    const int stage = step % STAGES * STAGE_UNITS;
    if (STAGES == 1 && step > 0) __syncthreads();
    loader.deliver(fetched, stages + stage);
    __syncthreads();
    if (step + 1 < STEPS) loader.fetch(step + 1, fetched);
    core.multiply(stage);
  }
}

template <class Core>
INLINE const Core& holder_of(const Core& core, Flag<false>) {
  return core;
}

template <class Core>
INLINE Planes holder_of(const Core& core, Flag<true>) {
  __syncthreads();
  core.spill();
  __syncthreads();
  return {};
}

template <class Core>
INLINE void convolve(const In* input, const uint4* weights, const ConvOperands& operands) {
  constexpr bool THROUGH_PLANES = SPLIT > 1 || Core::IS_OPAQUE;
  const Tile tile{};
  Core core;
  Finisher<typename Flag<THROUGH_PLANES, Planes, Core>::Type> finisher(tile, operands);
  run_steps(
      core, Loader(tile, input, weights), [&] { finisher.prepare(); }, Flag<(ARCHITECTURE >= 80 && LOAD != GATHER)>{});
  finisher.finish(holder_of(core, Flag<THROUGH_PLANES>{}));
}
