// A convolution as a matrix product in tiles, for GPUs with no copy engine: how a block's factors reach shared memory.
// Depth counts units of 16 bytes, whatever the type. Beyond conv/epilogue.cuh it expects
//   Input, CHANNEL_STRIDE   the pictures' layout
//   Factor, Sum   the types in shared memory and in the sums
//   BUNDLES       sets of whole groups, each multiplied as one dense layer. No tile spans two.
//   LOAD          IM2COL: the depth runs through the taps, and within each through the channels.
//                 PATCH: a tile 8 pixels wide and its border are loaded once, and each tap is an offset into them.
//                 GATHER: as IM2COL, but element by element, from any layout and type, with no padding between taps.
//   BM, BN, BK    a tile's pixels and filters, and a step's depth (for each tap of a PATCH)
//   THREADS, STAGES
// Weights are packed as they lie in shared memory: a stage's worth for each filter tile and step.
#pragma once

#include "common/shared_memory.cuh"
#include "conv/epilogue.cuh"

constexpr int IM2COL = 0, PATCH = 1, GATHER = 2;
constexpr int UNIT = 16 / sizeof(Factor), BUNDLE_CHANNELS = IC / BUNDLES, BUNDLE_FILTERS = OC / BUNDLES;
constexpr int PIXEL_UNITS = ceil_div(BUNDLE_CHANNELS, UNIT), TAIL_BYTES = BUNDLE_CHANNELS % UNIT * sizeof(Factor);
constexpr int TAPS = LOAD == PATCH ? KH * KW : 1;
constexpr int DEPTH = LOAD == GATHER ? ceil_div(KH * KW * BUNDLE_CHANNELS, UNIT) : KH * KW / TAPS * PIXEL_UNITS;
constexpr int STEPS = DEPTH > 0 ? ceil_div(DEPTH, BK) : 1;

constexpr int TILE_H = BM / 8, TILES_X = ceil_div(OW, 8), TILES_Y = ceil_div(OH, TILE_H),
              FILTER_TILES = ceil_div(OC, BN);
constexpr int PATCH_W = 7 * SW + (KW - 1) * DW + 1, PATCH_H = (TILE_H - 1) * SH + (KH - 1) * DH + 1;
// A patch's rows are sorted into SW phases, so that a tap's eight pixels are adjacent. With an odd pitch, those
// fall into different banks.
constexpr int PHASE_W = ceil_div(PATCH_W, SW), PITCH = BK | 1;
constexpr int PIXEL_ROOM = round_up((LOAD == PATCH ? PATCH_H * SW * PHASE_W : BM) * PITCH, 8);
constexpr int WEIGHT_UNITS = TAPS * BK * BN, STAGE_UNITS = PIXEL_ROOM + WEIGHT_UNITS;

extern __shared__ __align__(128) uint4 stages[];

// Where things start in a stage, in units.
INLINE int patch_start(u32 y, u32 x) { return ((y * SW + x % SW) * PHASE_W + x / SW) * PITCH; }
INLINE int row_start(u32 row) { return LOAD == PATCH ? patch_start(row / 8 * SH, 0) + row % 8 * PITCH : row * PITCH; }
INLINE int tap_shift(int tap) { return patch_start(tap / KW * DH, tap % KW * DW); }

struct Tile {
  int first_filter = blockIdx.x % FILTER_TILES * BN;
  u32 place = blockIdx.x / FILTER_TILES;

  // Of a PATCH.
  INLINE int left() const { return place % TILES_X * 8; }
  INLINE int top() const { return place / TILES_X % TILES_Y * TILE_H; }
  INLINE u32 picture() const { return place / (TILES_X * TILES_Y); }

  // OUTPUT_PIXELS or more past the edge.
  INLINE u32 pixel(u32 row) const {
    if (LOAD != PATCH) return place * BM + row;
    const u32 x = left() + row % 8, y = top() + row / 8;
    return x < OW && y < OH ? (picture() * OH + y) * OW + x : OUTPUT_PIXELS;
  }
};

// One thread's share of each step's units.
class Loader {
  static constexpr int LOADED_UNITS = (LOAD == PATCH ? PATCH_H * PATCH_W : BM) * BK;
  static constexpr int PIXEL_COPIES = ceil_div(LOADED_UNITS, THREADS), WEIGHT_COPIES = ceil_div(WEIGHT_UNITS, THREADS);
  static constexpr bool PADDED =
      LOAD == PATCH || PH != 0 || PW != 0 || (OH - 1) * SH + (KH - 1) * DH >= H || (OW - 1) * SW + (KW - 1) * DW >= W;

 public:
  // A step on its way through registers.
  struct Fetched {
    uint4 pixels[PIXEL_COPIES], weights[WEIGHT_COPIES];
  };

  INLINE Loader(const Tile& tile, const In* input, const uint4* weights)
      : weights_(weights + i64(tile.first_filter / BN) * STEPS * WEIGHT_UNITS + threadIdx.x) {
    if (BUNDLES > 1) input += tile.first_filter / BUNDLE_FILTERS * BUNDLE_CHANNELS * i64(CHANNEL_STRIDE);
#pragma unroll
    for (int i = 0; i < PIXEL_COPIES; ++i) {
      Copy& copy = copies_[i];
      const u32 row = LOAD == GATHER ? index(i) % BM : index(i) / BK;
      if (LOAD == PATCH) {
        copy.y = tile.top() * SH - PH + row / PATCH_W, copy.x = tile.left() * SW - PW + row % PATCH_W;
        copy.from = input + Input::offset(tile.picture(), copy.y, copy.x);
        copy.to = patch_start(row / PATCH_W, row % PATCH_W) + unit(i);
      } else {
        const u32 pixel = min(tile.pixel(row), OUTPUT_PIXELS - 1);
        copy.y = pixel / OW % OH * SH - PH, copy.x = pixel % OW * SW - PW;
        constexpr bool SAME_PIXELS = !PADDED && SH * SW == 1 && OH == H && OW == W;
        copy.from = input + (SAME_PIXELS ? Input::offset(pixel) : Input::offset(pixel / (OH * OW), copy.y, copy.x));
        copy.to = row_start(row) + unit(i);
      }
    }
  }

  // `stage` is an address in shared memory.
  INLINE void start_weights(int step, u32 stage) const {
#pragma unroll
    for (int i = 0; i < WEIGHT_COPIES; ++i)
      if (is_below(i, WEIGHT_UNITS)) start_copy<false>(stage + 16 * (PIXEL_ROOM + index(i)), weights_of(i, step));
  }

  INLINE void start_pixels(int step, u32 stage) const {
#pragma unroll
    for (int i = 0; i < PIXEL_COPIES; ++i) {
      const Source from = locate(i, step);
      if (is_below(i, LOADED_UNITS)) start_copy<(KH * KW > TAPS)>(stage + 16 * copies_[i].to, from.address, from.bytes);
    }
  }

  INLINE void fetch(int step, Fetched& fetched) const {
#pragma unroll
    for (int i = 0; i < WEIGHT_COPIES; ++i)
      if (is_below(i, WEIGHT_UNITS)) fetched.weights[i] = __ldg(weights_of(i, step));
#pragma unroll
    for (int i = 0; i < PIXEL_COPIES; ++i)
      if (is_below(i, LOADED_UNITS)) fetched.pixels[i] = LOAD == GATHER ? gather(i, step) : read(locate(i, step));
  }

  INLINE void deliver(const Fetched& fetched, uint4* stage) const {
#pragma unroll
    for (int i = 0; i < WEIGHT_COPIES; ++i)
      if (is_below(i, WEIGHT_UNITS)) stage[PIXEL_ROOM + index(i)] = fetched.weights[i];
#pragma unroll
    for (int i = 0; i < PIXEL_COPIES; ++i)
      if (is_below(i, LOADED_UNITS)) stage[copies_[i].to] = fetched.pixels[i];
  }

 private:
  // The pixel under a window's first tap, or a pixel of the patch.
  struct Copy {
    const In* from;
    int y, x, to;
  };
  // What lies past the last channel may hold anything, even NaN, so only `bytes` count.
  struct Source {
    const In* address;
    int bytes;
  };

  // The special cases show the compiler what is the same for all of a thread's copies, or for all threads.
  static INLINE u32 index(int i) { return threadIdx.x + i * THREADS; }
  static INLINE bool is_below(int i, int count) { return (i + 1) * THREADS <= count || index(i) < count; }
  static INLINE u32 unit(int i) {
    if (LOAD == GATHER) return BM % THREADS == 0 ? i * THREADS / BM : index(i) / BM;
    return index(THREADS % BK == 0 ? 0 : i) % BK;
  }

  INLINE const uint4* weights_of(int i, int step) const { return weights_ + step * WEIGHT_UNITS + i * THREADS; }

  INLINE bool is_inside(int i, int down, int across) const {
    return !PADDED || (u32(copies_[i].y + down) < H && u32(copies_[i].x + across) < W);
  }

  INLINE Source locate(int i, int step) const {
    const u32 k = step * BK + unit(i), tap = KH * KW == TAPS ? 0 : k / max(PIXEL_UNITS, 1),
              part = k - tap * PIXEL_UNITS;
    const int down = tap / KW * DH, across = tap % KW * DW;
    const bool real = (STEPS * BK == DEPTH || int(k) < DEPTH) && is_inside(i, down, across);
    return {copies_[i].from + (Input::offset(0, down, across) + part * UNIT),
            !real                                             ? 0
            : TAIL_BYTES != 0 && int(part) == PIXEL_UNITS - 1 ? TAIL_BYTES
                                                              : 16};
  }

  static INLINE uint4 read(const Source& from) {
    uint4 unit{};
    if (from.bytes != 0) unit = *reinterpret_cast<const uint4*>(from.address);
    const auto kept = [](int word) { return u32((1ull << 8 * min(max(TAIL_BYTES - 4 * word, 0), 4)) - 1); };
    if (TAIL_BYTES != 0 && from.bytes == TAIL_BYTES)
      unit = {unit.x & kept(0), unit.y & kept(1), unit.z & kept(2), unit.w & kept(3)};
    return unit;
  }

  INLINE uint4 gather(int i, int step) const {
    Vector<Factor, UNIT> elements;
#pragma unroll
    for (int j = 0; j < UNIT; ++j) {
      const u32 k = (step * BK + unit(i)) * UNIT + j, tap = k / max(BUNDLE_CHANNELS, 1);
      const int down = tap / KW * DH, across = tap % KW * DW;
      const i64 offset = Input::offset(0, down, across) + (k - tap * BUNDLE_CHANNELS) * i64(CHANNEL_STRIDE);
      const bool real = int(k) < KH * KW * BUNDLE_CHANNELS && is_inside(i, down, across);
      elements.set(j, real ? Factor(copies_[i].from[offset]) : Factor(0));
    }
    uint4 unit;
    memcpy(&unit, &elements, sizeof unit);
    return unit;
  }

  const uint4* weights_;
  Copy copies_[PIXEL_COPIES];
};
