// One filter for each channel. A thread computes four channels of a TILE_H by TILE_W block of pixels, so that
// neighbouring windows share their loads. Beyond conv/epilogue.cuh it expects Input, TILE_H and TILE_W.
// Weights are floats, packed as [tap][channels rounded up to 4].
#include "conv/epilogue.cuh"

constexpr u32 RUNS = ceil_div(OC, 4), TILES_X = ceil_div(OW, TILE_W), TILES_Y = ceil_div(OH, TILE_H);
constexpr int PATCH_W = (TILE_W - 1) * SW + (KW - 1) * DW + 1, PATCH_H = (TILE_H - 1) * SH + (KH - 1) * DH + 1;

extern "C" __global__ __launch_bounds__(128) void conv_depthwise(const In* input, const float4* weights,
                                                                 const ConvOperands operands) {
  const u32 thread = thread_number(), run = thread % RUNS, tile = thread / RUNS;
  const int left = tile % TILES_X * TILE_W, top = tile / TILES_X % TILES_Y * TILE_H,
            picture = tile / (TILES_X * TILES_Y);

  // Small filters are fetched while the layer before still runs; large ones would not fit the registers.
  constexpr bool HELD = KH * KW <= 25;
  float4 held[HELD ? KH * KW : 1];
#pragma unroll
  for (int tap = 0; tap < HELD * KH * KW; ++tap) held[tap] = __ldg(weights + tap * RUNS + run);
  const float4 bias = __ldg(reinterpret_cast<const float4*>(operands.bias) + run);
  await_inputs();
  if (picture >= N) return;

  float sums[TILE_H * TILE_W][4];
  Vector<Addend, 4> residuals[TILE_H * TILE_W];
  const auto pixel_of = [&](int i) {
    const int y = top + i / TILE_W, x = left + i % TILE_W;
    return y < OH && x < OW ? (picture * OH + y) * OW + x : OUTPUT_PIXELS;
  };
#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i) {
    sums[i][0] = bias.x, sums[i][1] = bias.y, sums[i][2] = bias.z, sums[i][3] = bias.w;
    residuals[i] = load_residual<4>(operands, pixel_of(i), run * 4);
  }

  const int first_y = top * SH - PH, first_x = left * SW - PW;
  input += Input::offset(picture, first_y, first_x) + run * 4;
  // Pixels that no window reads, as between dilated taps, are never loaded: the compiler sees that they go unused.
  Vector<In, 4> patch[PATCH_H][PATCH_W] = {};
#pragma unroll
  for (int y = 0; y < PATCH_H; ++y)
#pragma unroll
    for (int x = 0; x < PATCH_W; ++x)
      if (u32(first_y + y) < H && u32(first_x + x) < W) patch[y][x] = load_vector<4>(input + Input::offset(0, y, x));

#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i) {
#pragma unroll
    for (int tap = 0; tap < KH * KW; ++tap) {
      const Vector<In, 4>& pixel = patch[i / TILE_W * SH + tap / KW * DH][i % TILE_W * SW + tap % KW * DW];
      const float4 weight = HELD ? held[HELD * tap] : __ldg(weights + tap * RUNS + run);
      sums[i][0] += real_at(pixel, 0) * weight.x, sums[i][1] += real_at(pixel, 1) * weight.y;
      sums[i][2] += real_at(pixel, 2) * weight.z, sums[i][3] += real_at(pixel, 3) * weight.w;
    }
  }
#pragma unroll
  for (int i = 0; i < TILE_H * TILE_W; ++i) finish_and_store(operands, pixel_of(i), run * 4, sums[i], residuals[i]);
}
