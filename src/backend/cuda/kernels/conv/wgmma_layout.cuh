// How conv/wgmma.cuh cuts its work into tiles and steps, and where it keeps them. Beyond conv/epilogue.cuh it expects
//   LOAD   FLAT: a 1x1 window on evenly spaced pixels. IM2COL: one tap of consecutive pixels at a time.
//          PATCH: a tile 8 pixels wide and its border, loaded once (in SH x SW phases), each tap being a shifted
//          descriptor. STRIP: likewise, but consecutive pixels of pictures that are padded to GRID_H by GRID_W.
//   TEAMS, ALTERNATE   warp groups, which share each tile or, alternating, overlap one's stores with the next's sums
//   MI, BN, BK         64-pixel products for each warp group; filters in a tile; channels in a load of pixels
//   TAPS               taps in a step, which is one load of weights
//   PIXEL_STAGES, WEIGHT_STAGES   the two rings' lengths. With no weight stages, all the block's weights stay resident.
//   FILTERS, DIAGONAL  of the first layer; whether it is depthwise, and so multiplies by 16x16 diagonal matrices
//   LINKS, LINK_BYTES  1x1 layers that follow within the kernel, and the size of their weights
//   POOLED             whether a 2x2 max pool follows
//   ONE_ROUND          whether each tile has a block to itself
//   DESCENDING         whether tiles go from the last to the first
// Weights are packed as [filter tile][channel chunk][tap][16 bytes of channels][column][16 bytes], then the links'.
#pragma once

#include "common/hopper.cuh"
#include "conv/epilogue.cuh"

constexpr int FLAT = 0, IM2COL = 1, PATCH = 2, STRIP = 3;
constexpr bool SHIFTS = LOAD == PATCH || LOAD == STRIP, RESIDENT = WEIGHT_STAGES == 0;
constexpr int SHARERS = ALTERNATE ? 1 : TEAMS, BM = 64 * MI * SHARERS, PIXEL_BYTES = BK * sizeof(In);

constexpr int TILE_H = BM / 8, PATCH_W = 8 + (KW - 1) / SW, PATCH_H = TILE_H + (KH - 1) / SH;
constexpr int TILES_X = ceil_div(OW, 8), TILES_Y = ceil_div(OH, TILE_H), FILTER_TILES = ceil_div(FILTERS, BN);
constexpr int PLACES = LOAD == PATCH   ? N * TILES_Y * TILES_X
                       : LOAD == STRIP ? ceil_div(((N - 1) * GRID_H + OH - 1) * GRID_W + OW, BM)
                                       : ceil_div(OUTPUT_PIXELS, BM);

constexpr int CHUNKS = ceil_div(IC, BK), LOADS_PER_CHUNK = SHIFTS ? 1 : KH * KW, LOADS = CHUNKS * LOADS_PER_CHUNK;
constexpr int STEPS_PER_LOAD = SHIFTS ? KH * KW / TAPS : 1, STEPS = LOADS * STEPS_PER_LOAD;
constexpr bool REFILLS_PIXELS = !ONE_ROUND || PIXEL_STAGES < LOADS;
constexpr int BOXES = LOAD == PATCH ? SH * SW : 1;
constexpr int BOX_CELLS =
    LOAD == PATCH ? PATCH_W * PATCH_H : BM + (LOAD == STRIP) * ((KH - 1) * DH * GRID_W + (KW - 1) * DW);
constexpr int BOX_ROOM = round_up(BOX_CELLS * PIXEL_BYTES, 1024);
// The copy engine is no quicker with a pixel that does not exist, and such a row's sums are dropped.
constexpr int BOX_PIXELS = LOAD == FLAT && OUTPUT_PIXELS < BM ? OUTPUT_PIXELS : BOX_CELLS;
constexpr int WEIGHT_COLUMNS = DIAGONAL ? 16 : BN, STEP_BYTES = TAPS * WEIGHT_COLUMNS * PIXEL_BYTES;

// The block's share of the floats in ConvOperands: this many of each kind, for each kind that is in use, and then
// for the bias of each further edge.
constexpr int NUMBERS = LINKS > 0 ? round_up(OC, LAST_BN) : BN;

// Slots that a producer fills and consumers empty, by turns that are counted from 0.
template <int STAGES, int BYTES>
struct Ring {
  u32 first_slot;
  Barrier barriers;

  INLINE u32 slot(u32 turn) const { return first_slot + turn % STAGES * BYTES; }
  INLINE Barrier full(u32 turn) const { return barriers[turn % STAGES]; }
  INLINE Barrier empty(u32 turn) const { return barriers[STAGES + turn % STAGES]; }

  INLINE void init() const {
    for (int stage = 0; stage < STAGES; ++stage) full(stage).init(1), empty(stage).init(SHARERS * 4);
  }
  INLINE void begin_filling(u32 turn, u32 bytes) const {
    if (turn >= STAGES) empty(turn).await(turn / STAGES - 1);
    full(turn).arrive_expecting(bytes);
  }
  INLINE void await(u32 turn) const { full(turn).await(turn / STAGES); }
  INLINE void release(u32 turn) const {
    if (threadIdx.x % 32 == 0) empty(turn).arrive();
  }
};

struct Shared {
  static constexpr int WEIGHTS = PIXEL_STAGES * BOXES * BOX_ROOM;
  static constexpr int LINK_WEIGHTS = WEIGHTS + (RESIDENT ? STEPS : WEIGHT_STAGES) * STEP_BYTES;
  static constexpr int FLOATS = LINK_WEIGHTS + LINK_BYTES, BARRIERS = FLOATS + (NUMBER_KINDS + EDGES - 1) * NUMBERS * 4;

  const char* memory;
  u32 base;

  INLINE Barrier barrier(int i) const { return Barrier{base + BARRIERS}[i]; }
  INLINE Barrier epilogue_constants() const { return barrier(0); }
  INLINE Ring<PIXEL_STAGES, BOXES * BOX_ROOM> pixels() const { return {base, barrier(1)}; }
  // Resident weights are a single turn.
  INLINE Ring<RESIDENT ? 1 : WEIGHT_STAGES, STEP_BYTES> weights() const {
    return {base + WEIGHTS, barrier(1 + 2 * PIXEL_STAGES)};
  }
};

// A block keeps one tile of filters, and visits a place in the pictures in each round.
INLINE int first_filter() { return blockIdx.x % FILTER_TILES * BN; }
INLINE u32 visit_of(u32 round) { return blockIdx.x / FILTER_TILES + round * (gridDim.x / FILTER_TILES); }
INLINE bool has_round(u32 round) { return ONE_ROUND ? round == 0 : visit_of(round) < PLACES; }
INLINE u32 place_of(u32 round) { return DESCENDING ? PLACES - 1 - visit_of(round) : visit_of(round); }

// The output pixel of a tile's row; OUTPUT_PIXELS or more where there is none.
INLINE u32 pixel_of(u32 place, u32 row, bool pooled) {
  const u32 cell = place * BM + row;
  if (!SHIFTS) return cell;
  const u32 x = LOAD == STRIP ? cell % GRID_W : place % TILES_X * 8 + row % 8;
  const u32 y = LOAD == STRIP ? cell / GRID_W % GRID_H : place / TILES_X % TILES_Y * TILE_H + row / 8;
  const u32 picture = LOAD == STRIP ? cell / (GRID_H * GRID_W) : place / (TILES_X * TILES_Y);
  if (x >= OW || y >= OH || (pooled && x % 2 != 0)) return OUTPUT_PIXELS;
  return pooled ? (picture * (OH / 2) + y / 2) * (OW / 2) + x / 2 : (picture * OH + y) * OW + x;
}
