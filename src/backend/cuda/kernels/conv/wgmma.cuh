// FP16 and INT8 convolution on Hopper. The copy engine does all the gathering and padding, driven by one thread for
// pixels and one for weights; warp groups multiply and store. Blocks are persistent.
// Beyond what conv/wgmma_layout.cuh and conv/wgmma_finish.cuh list, it expects Sum, overloads of wgmma(), THREADS and
// BLOCKS_PER_MULTIPROCESSOR.
#include "conv/wgmma_finish.cuh"

INLINE void load_pixels(u32 to, Barrier done, const TensorMap* input, u32 place, int load) {
  const u32 cell = place * BM;
  if constexpr (LOAD == FLAT) {
    copy_box(to, input, load * BK, cell, done);
  } else if constexpr (LOAD == IM2COL) {
    const u32 tap = load % (KH * KW);
    copy_im2col(to, input, load / (KH * KW) * BK, int(cell % OW) * SW - PW, int(cell / OW % OH) * SH - PH,
                cell / (OH * OW), tap % KW * DW, tap / KW * DH, done);
  } else if constexpr (LOAD == STRIP) {
    copy_im2col(to, input, load * BK, int(cell % GRID_W) - PW, int(cell / GRID_W % GRID_H) - PH,
                cell / (GRID_H * GRID_W), 0, 0, done);
  } else {
    const int x = int(place % TILES_X) * 8 * SW - PW, y = int(place / TILES_X % TILES_Y) * TILE_H * SH - PH;
#pragma unroll
    for (int box = 0; box < BOXES; ++box)
      copy_box(to + box * BOX_ROOM, input, load * BK, x + box % SW, y + box / SW, place / (TILES_X * TILES_Y), done);
  }
}

INLINE void produce_pixels(const Shared& shared, const TensorMap* input) {
  const auto ring = shared.pixels();
  u32 turn = 0, place = place_of(0);
  pin(place);
  await_inputs();
  for (u32 round = 1;; place = place_of(round++)) {
#pragma unroll(LOADS <= 4 ? LOADS : 1)
    for (int load = 0; load < LOADS; ++load, ++turn) {
      ring.begin_filling(turn, BOXES * BOX_PIXELS * PIXEL_BYTES);
      load_pixels(ring.slot(turn), ring.full(turn), input, place, load);
    }
    if (!has_round(round)) return;
  }
}

// Weights do not depend on the layer before: they load while it still runs.
INLINE void produce_weights(const Shared& shared, const char* weights, ConvOperands operands) {
  constexpr int TILE_BYTES = STEPS * STEP_BYTES, FILLED_BYTES = RESIDENT ? TILE_BYTES : STEP_BYTES;
  const char* own = weights + u64(blockIdx.x % FILTER_TILES) * TILE_BYTES;
  const auto ring = shared.weights();
  const auto fill = [&](u32 turn) {
    ring.begin_filling(turn, FILLED_BYTES);
    copy_bytes(ring.slot(turn), own + turn % STEPS * STEP_BYTES, FILLED_BYTES, ring.full(turn));
  };
  constexpr int EARLY = RESIDENT ? 1 : WEIGHT_STAGES < STEPS ? WEIGHT_STAGES : STEPS;
  for (int turn = 0; turn < EARLY; ++turn) fill(turn);

  const Barrier done = shared.epilogue_constants();
  done.arrive_expecting(Shared::BARRIERS - Shared::LINK_WEIGHTS);
  if (LINKS > 0) copy_bytes(shared.base + Shared::LINK_WEIGHTS, weights + TILE_BYTES, LINK_BYTES, done);
  for_numbers(operands, [&](const float* floats, int kind) {
    copy_bytes(shared.base + Shared::FLOATS + kind * NUMBERS * 4, floats + first_filter(), NUMBERS * 4, done);
  });
#pragma unroll 1
  for (int edge = 1; edge < EDGES; ++edge)
    copy_bytes(shared.base + Shared::FLOATS + (NUMBER_KINDS - 1 + edge) * NUMBERS * 4,
               operands.bias + edge * BIAS_PITCH + first_filter(), NUMBERS * 4, done);
  if (RESIDENT) return;

  // The blocks that have these filters share the work of bringing the rest of them into the cache.
  for (u32 i = 0; EARLY + visit_of(i) < STEPS; ++i) prefetch(own + (EARLY + visit_of(i)) * STEP_BYTES, STEP_BYTES);
  for (u32 turn = EARLY; has_round(turn / STEPS); ++turn) fill(turn);
}

// Of one step, for the first DEPTH bytes of each pixel. A diagonal layer needs a `load` that the compiler knows.
template <int DEPTH>
INLINE void multiply(Sum (&sums)[MI][BN / 2], u32 pixels, u32 weights, int first_row, int load, int first_tap) {
  constexpr int ROW_GROUP = (LOAD == PATCH ? PATCH_W : 8) * PIXEL_BYTES;
  const u64 a = matrix_descriptor(pixels + first_row / 8 * ROW_GROUP, 16, ROW_GROUP, PIXEL_BYTES);
  const u64 b = matrix_descriptor(weights, WEIGHT_COLUMNS * 16, 128, 0);
#pragma unroll
  for (int tap = first_tap; tap < first_tap + TAPS; ++tap) {
    const int y = tap / KW, x = tap % KW;
    const int shift = LOAD == STRIP ? (y * DH * GRID_W + x * DW) * PIXEL_BYTES
                                    : (y % SH * SW + x % SW) * BOX_ROOM + (y / SH * PATCH_W + x / SW) * PIXEL_BYTES;
#pragma unroll
    for (int k = 0; k < DEPTH; k += 32)
#pragma unroll
      for (int i = 0; i < MI; ++i) {
        const u64 left = a + (i * 8 * ROW_GROUP + shift + k) / 16;
        const u64 right = b + ((tap - first_tap) * PIXEL_BYTES + k) * WEIGHT_COLUMNS / 16;
        if constexpr (DIAGONAL) {
          wgmma(reinterpret_cast<Sum(&)[8]>(sums[i][(load * PIXEL_BYTES + k) / 4]), left, right, tap > 0);
        } else {
          wgmma(sums[i], left, right, tap > 0 || k > 0 || load > 0);
        }
      }
  }
}

// A step's stages are released once the next step's products are under way.
template <int DEPTH>
INLINE void take_load(const Shared& shared, Sum (&sums)[MI][BN / 2], int first_row, u32 round, int load) {
  const u32 turn = round * LOADS + load;
  shared.pixels().await(turn);
#pragma unroll
  for (int part = 0; part < STEPS_PER_LOAD; ++part) {
    const u32 step = turn * STEPS_PER_LOAD + part;
    if (!RESIDENT) shared.weights().await(step);
    const u32 weights = shared.weights().slot(step) + RESIDENT * load * STEP_BYTES;
    pin(sums);
    begin_products();
    multiply<DEPTH>(sums, shared.pixels().slot(turn), weights, first_row, load, part * TAPS);
    commit_products();
    if (STEPS == 1 || (RESIDENT && !REFILLS_PIXELS)) continue;
    await_products<1>();
    if (!RESIDENT && (part > 0 || load > 0)) shared.weights().release(step - 1);
    if (REFILLS_PIXELS && part == 0 && load > 0) shared.pixels().release(turn - 1);
  }
}

INLINE void sum_tile(const Shared& shared, Sum (&sums)[MI][BN / 2], int team, int first_row, u32 round) {
  // Without this order, a team could be two phases ahead of a barrier and take an old phase for its own.
  if (ALTERNATE && round > 0) sync_threads(1 + team, 256);

  // The products of the last chunk's padding are left out.
  constexpr int LAST_DEPTH = round_up((IC - (CHUNKS - 1) * BK) * sizeof(In), 32);
  constexpr int WHOLE_LOADS = LAST_DEPTH == PIXEL_BYTES ? LOADS : LOADS - LOADS_PER_CHUNK;
#pragma unroll(DIAGONAL || (!SHIFTS && !REFILLS_PIXELS && LOADS <= 8) ? LOADS : 1)
  for (int load = 0; load < WHOLE_LOADS; ++load) take_load<PIXEL_BYTES>(shared, sums, first_row, round, load);
#pragma unroll 1
  for (int load = WHOLE_LOADS; load < LOADS; ++load) take_load<LAST_DEPTH>(shared, sums, first_row, round, load);

  if (ALTERNATE && has_round(round + 1)) signal_threads(1 + (team + 1) % TEAMS, 256);
  shared.epilogue_constants().await(0);
  await_products<0>();
  if (!ONE_ROUND) shared.pixels().release((round + 1) * LOADS - 1);
  if (!ONE_ROUND && !RESIDENT) shared.weights().release((round + 1) * STEPS - 1);
  pin(sums);
}

template <class Number>
INLINE void consume(const Shared& shared, ConvOperands operands) {
  // Reading it from one lane tells the compiler that the number is uniform, which keeps descriptors in uniform
  // registers.
  const int team = TEAMS == 1 ? 0 : __shfl_sync(WHOLE_WARP, threadIdx.x / 128, 0);
  const int first_row = ALTERNATE ? 0 : team * MI * 64;
  for_numbers(operands, [&](const float*& floats, int kind) {
    floats = reinterpret_cast<const float*>(shared.memory + Shared::FLOATS) + kind * NUMBERS - first_filter();
  });
  if (RESIDENT) shared.weights().await(0);
  if (HAS_RESIDUAL) await_inputs();

  const auto own_pixel = [&](u32 round, int i, bool pooled) {
    return pixel_of(place_of(round),
                    first_row + i / 2 * 64 + threadIdx.x / 32 % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4, pooled);
  };
  constexpr int STRIDE = ALTERNATE ? TEAMS : 1;
  for (u32 round = ALTERNATE ? team : 0; has_round(round); round += STRIDE) {
    Stores<MI, BN> stores;
#pragma unroll
    for (int i = 0; i < 2 * MI; ++i) {
      stores.parts[i / 2].pixels[i % 2] = own_pixel(round, i, POOLED);
      stores.parts[i / 2].edge_starts[i % 2] = edge_of(own_pixel(round, i, false)) * NUMBERS;
    }
    if (LINKS == 0) stores.prepare(operands, first_filter());
    Number sums[MI][BN / 2];
    sum_tile(shared, sums, team, first_row, round);
    if constexpr (LINKS == 0) {
      stores.finish(operands, first_filter(), sums);
    } else {
#pragma unroll
      for (int i = 0; i < MI; ++i)
        follow_links<0>(shared, operands, Shared::LINK_WEIGHTS, sums[i], stores.parts[i].pixels);
    }
  }
}

constexpr int PIXEL_PRODUCER = TEAMS * 128, WEIGHT_PRODUCER = PIXEL_PRODUCER + (RESIDENT ? 0 : 32);
// Only a whole warp group of producers can hand its registers to the others.
constexpr bool BORROWS_REGISTERS = THREADS == 384;

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void conv_wgmma(
    const __grid_constant__ TensorMap input, const char* weights, const ConvOperands operands) {
  extern __shared__ __align__(1024) char memory[];
  const Shared shared{memory, u32(__cvta_generic_to_shared(memory))};
  if (threadIdx.x == PIXEL_PRODUCER) {
    prefetch(&input);
    shared.pixels().init();
    publish_shared();
  }
  if (threadIdx.x == 0) {
    shared.weights().init();
    shared.epilogue_constants().init(1);
    publish_shared();
  }
  __syncthreads();
  if (threadIdx.x < PIXEL_PRODUCER) {
    if constexpr (BORROWS_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume<Sum>(shared, operands);
  } else {
    if constexpr (BORROWS_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == WEIGHT_PRODUCER) produce_weights(shared, weights, operands);
    if (threadIdx.x == PIXEL_PRODUCER) produce_pixels(shared, &input);
  }
}
