// Dense FP16 convolution on Hopper. One thread drives the copy engine through a ring of stages, which does all the
// gathering and padding; warp groups multiply and store. Blocks are persistent. Beyond conv/epilogue.cuh it expects
//   LOAD         FLAT: a 1x1 window on evenly spaced pixels. IM2COL: one tap of consecutive pixels a step.
//                PATCH: a tile 8 pixels wide and its border, loaded once (in SH x SW phases), each tap being a
//                shifted descriptor.
//   TEAMS, ALTERNATE   warp groups, which share each tile or, alternating, overlap one's stores with the next's
//   products MI, BN, BK   64-pixel products for each warp group; filters in a tile; channels in a step STAGES, RESIDENT
//   the ring's length; whether all of a block's weights stay in shared memory wgmma(sums, a, b)
// Weights are packed as [filter tile][channel chunk][tap][BK / 8][BN][8].
#include "common/hopper.cuh"
#include "conv/fragments.cuh"

constexpr int FLAT = 0, IM2COL = 1, PATCH = 2;
constexpr int SHARERS = ALTERNATE ? 1 : TEAMS, BM = 64 * MI * SHARERS, PIXEL_BYTES = BK * 2;

constexpr int TILE_H = BM / 8, PATCH_W = 8 + (KW - 1) / SW, PATCH_H = TILE_H + (KH - 1) / SH;
constexpr int TILES_X = ceil_div(OW, 8), TILES_Y = ceil_div(OH, TILE_H), FILTER_TILES = ceil_div(OC, BN);
constexpr int TILES = FILTER_TILES * (LOAD == PATCH ? N * TILES_Y * TILES_X : ceil_div(OUTPUT_PIXELS, BM));

constexpr int TAPS = LOAD == PATCH ? KH * KW : 1, STEPS = ceil_div(IC, BK) * KH * KW / TAPS;
constexpr int BOXES = LOAD == PATCH ? SH * SW : 1, BOX_BYTES = (LOAD == PATCH ? PATCH_W * PATCH_H : BM) * PIXEL_BYTES;
constexpr int BOX_ROOM = round_up(BOX_BYTES, 1024), WEIGHT_BYTES = TAPS * BN * PIXEL_BYTES;
constexpr int STAGE_BYTES = BOXES * BOX_ROOM + (RESIDENT ? 0 : round_up(WEIGHT_BYTES, 1024));

struct Shared {
  u32 base;

  INLINE u32 pixels(int stage) const { return base + stage * STAGE_BYTES; }
  INLINE u32 weights(int stage, int step) const {
    return RESIDENT ? pixels(STAGES) + step * WEIGHT_BYTES : pixels(stage) + BOXES * BOX_ROOM;
  }
  INLINE Barrier full(int stage) const { return Barrier{pixels(STAGES) + RESIDENT * STEPS * WEIGHT_BYTES}[stage]; }
  INLINE Barrier empty(int stage) const { return full(STAGES + stage); }
  INLINE Barrier resident_weights() const { return full(2 * STAGES); }
};

INLINE void load_pixels(const Shared& shared, int stage, const TensorMap* input, u32 tile, int step) {
  const u32 to = shared.pixels(stage), place = tile / FILTER_TILES;
  const Barrier done = shared.full(stage);
  if constexpr (LOAD == FLAT) {
    copy_box(to, input, step * BK, place * BM, done);
  } else if constexpr (LOAD == IM2COL) {
    const u32 pixel = place * BM, tap = step % (KH * KW);
    copy_im2col(to, input, step / (KH * KW) * BK, int(pixel % OW) * SW - PW, int(pixel / OW % OH) * SH - PH,
                pixel / (OH * OW), tap % KW * DW, tap / KW * DH, done);
  } else {
    const int x = int(place % TILES_X) * 8 * SW - PW, y = int(place / TILES_X % TILES_Y) * TILE_H * SH - PH;
#pragma unroll
    for (int box = 0; box < BOXES; ++box)
      copy_box(to + box * BOX_ROOM, input, step * BK, x + box % SW, y + box / SW, place / (TILES_X * TILES_Y), done);
  }
}

INLINE void produce(const Shared& shared, const TensorMap* input, const char* weights) {
  const auto weights_of = [&](u32 tile, int step) {
    return weights + u64(tile % FILTER_TILES * STEPS + step) * WEIGHT_BYTES;
  };
  const auto open_stage = [&](int stage, u32 tile, int step) {
    shared.full(stage).arrive_expecting(BOXES * BOX_BYTES + (RESIDENT ? 0 : WEIGHT_BYTES));
    if (!RESIDENT) copy_bytes(shared.weights(stage, step), weights_of(tile, step), WEIGHT_BYTES, shared.full(stage));
  };

  // Weights do not depend on the layer before: they load while it still runs.
  if (RESIDENT) {
    shared.resident_weights().arrive_expecting(STEPS * WEIGHT_BYTES);
    copy_bytes(shared.weights(0, 0), weights_of(blockIdx.x, 0), STEPS * WEIGHT_BYTES, shared.resident_weights());
  }
  constexpr int EARLY = STAGES < STEPS ? STAGES : STEPS;
  for (int step = 0; step < EARLY; ++step) open_stage(step, blockIdx.x, step);
  await_inputs();
#pragma unroll
  for (int step = 0; step < EARLY; ++step) load_pixels(shared, step, input, blockIdx.x, step);

  u32 turn = EARLY;
  for (u32 tile = blockIdx.x; tile < TILES; tile += gridDim.x) {
    for (int step = tile == blockIdx.x ? EARLY : 0; step < STEPS; ++step, ++turn) {
      const int stage = turn % STAGES;
      if (turn >= STAGES) shared.empty(stage).await(turn / STAGES - 1);
      open_stage(stage, tile, step);
      load_pixels(shared, stage, input, tile, step);
    }
  }
}

// The output pixel of a tile's row; OUTPUT_PIXELS or more past the edge.
INLINE u32 pixel_of(u32 tile, u32 row) {
  const u32 place = tile / FILTER_TILES;
  if (LOAD != PATCH) return place * BM + row;
  const u32 x = place % TILES_X * 8 + row % 8, y = place / TILES_X % TILES_Y * TILE_H + row / 8;
  return x < OW && y < OH ? (place / (TILES_X * TILES_Y) * OH + y) * OW + x : OUTPUT_PIXELS;
}

INLINE void multiply(float (&sums)[MI][BN / 2], u32 pixels, u32 weights, int first_row) {
  constexpr int ROW_GROUP = (LOAD == PATCH ? PATCH_W : 8) * PIXEL_BYTES;
  const u64 a = matrix_descriptor(pixels + first_row / 8 * ROW_GROUP, 16, ROW_GROUP, PIXEL_BYTES);
  const u64 b = matrix_descriptor(weights, BN * 16, 128, 0);
  // Where one chunk holds all the channels, the products of its padding are left out.
  constexpr int DEPTH = IC < BK ? round_up(IC, 16) : BK;
#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap) {
    const int y = tap / KW, x = tap % KW;
    const int shift = (y % SH * SW + x % SW) * BOX_ROOM + (y / SH * PATCH_W + x / SW) * PIXEL_BYTES;
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16)
#pragma unroll
      for (int i = 0; i < MI; ++i)
        wgmma(sums[i], a + (i * 8 * ROW_GROUP + shift + k * 2) / 16, b + (tap * BK + k) * BN * 2 / 16);
  }
}

INLINE void consume(const Shared& shared, const ConvOperands& operands) {
  // Reading it from one lane tells the compiler that the number is uniform, which keeps descriptors in uniform
  // registers.
  const int team = TEAMS == 1 ? 0 : __shfl_sync(WHOLE_WARP, threadIdx.x / 128, 0);
  const int first_row = ALTERNATE ? 0 : team * MI * 64;
  const auto release = [&](u32 turn) {
    if (threadIdx.x % 32 == 0) shared.empty(turn % STAGES).arrive();
  };
  // Residuals wait in registers during the products, where there is room.
  constexpr bool EARLY_RESIDUALS = MI * BN <= 128;

  for (u32 round = ALTERNATE ? team : 0;; round += ALTERNATE ? TEAMS : 1) {
    const u32 tile = blockIdx.x + round * gridDim.x;
    if (tile >= TILES) return;
    const int first_filter = tile % FILTER_TILES * BN;
    float sums[MI][BN / 2];
    Fragment<BN> fragments[MI];
#pragma unroll
    for (int i = 0; i < MI; ++i) {
      Fragment<BN>::fill_with_bias(sums[i], operands.bias + first_filter);
      const int row = first_row + i * 64 + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
      fragments[i].pixels[0] = pixel_of(tile, row);
      fragments[i].pixels[1] = pixel_of(tile, row + 8);
    }
    if (HAS_RESIDUAL && round < TEAMS) await_inputs();
#pragma unroll
    for (int i = 0; i < MI * EARLY_RESIDUALS; ++i) fragments[i].load_residuals(operands, first_filter);
    if (RESIDENT && round < TEAMS) shared.resident_weights().await(0);
    // Without this order, a team could be two phases ahead of a barrier and take an old phase for its own.
    if (ALTERNATE && round > 0) sync_threads(1 + team, 256);

    u32 turn = round * STEPS;
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step, ++turn) {
      const int stage = turn % STAGES;
      shared.full(stage).await(turn / STAGES);
      pin(sums);
      begin_products();
      multiply(sums, shared.pixels(stage), shared.weights(stage, step), first_row);
      commit_products();
      if (STEPS == 1) continue;
      await_products<1>();
      if (step > 0) release(turn - 1);
    }
    if (ALTERNATE && tile + gridDim.x < TILES) signal_threads(1 + (team + 1) % TEAMS, 256);
    await_products<0>();
    release(turn - 1);
    pin(sums);

#pragma unroll
    for (int i = 0; i < MI; ++i) {
      if (!EARLY_RESIDUALS) fragments[i].load_residuals(operands, first_filter);
      fragments[i].store(operands, first_filter, sums[i]);
    }
  }
}

extern "C" __global__ __launch_bounds__(TEAMS * 128 + 32) void conv_wgmma(const __grid_constant__ TensorMap input,
                                                                          const char* weights,
                                                                          const ConvOperands operands) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{u32(__cvta_generic_to_shared(memory))};
  const bool is_producer = threadIdx.x == TEAMS * 128;
  if (is_producer) {
    prefetch(&input);
    for (int stage = 0; stage < STAGES; ++stage) {
      shared.full(stage).init(1);
      shared.empty(stage).init(SHARERS * 4);
    }
    shared.resident_weights().init(1);
    publish_shared();
  }
  __syncthreads();
  if (threadIdx.x < TEAMS * 128) {
    consume(shared, operands);
  } else if (is_producer) {
    produce(shared, &input, weights);
  }
}
