// The constants are cycles, fitted to the times of 2,200 tilings of the benchmark's layers on an H100.
#include <algorithm>
#include <cmath>

#include "backend/cuda/tactics/wgmma_tiling.h"

namespace lobula::cuda::wgmma {
namespace {

constexpr double kCyclesPerMicrosecond = 1750;
constexpr double kLaunch = 1940;
constexpr double kRefill = 1660;  // From a stage's release until it is full again.
constexpr double kPerWeightByte = 0.00845;

double real(std::int64_t number) { return static_cast<double>(number); }

/// Of activities that overlap, but not perfectly: a little more than the longest.
double together(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

/// What one tile takes of each part of a multiprocessor.
struct TileCycles {
  explicit TileCycles(const Tiling& t) {
    // Narrow products wait for shared memory, not for the tensor cores.
    const double products = real(t.shape.taps() * ceil_div(t.shape.channels * t.element_bytes, 32) * t.bm() / 64);
    const double columns = real(t.weight_columns());
    multiplying = products * std::max(columns / 2, 17 + columns / 4) + real(t.steps()) * (t.resident() ? 53 : 81) +
                  real(t.link_bytes() * t.bm()) / 1900;
    loading_pixels = real(t.loads() * t.boxes() * t.box_pixels()) * std::max(1.88, 0.0172 * real(t.pixel_bytes()));

    const std::int64_t last = t.links > 0 ? round_up(t.filters, t.last_bn()) : 0;
    const double work = real(t.bn + t.middle_bn() + last) *
                        (1 + (t.uses_special_functions ? 0.23 : 0) + (t.residual_bytes > 0 ? 0.78 : 0));
    const double link_passes = t.links > 0 ? real((t.links - 1 + last / t.last_bn()) * t.mi) : 0;
    storing = 0.107 * real(t.bm()) * work;
    storing_latency = 4.8 * t.mi * work + 78 + 50 * link_passes;
  }

  double multiplying;
  double loading_pixels;
  double storing;
  double storing_latency;  ///< For which a team does nothing else.
};

double memory_cycles(const Tiling& t) {
  const ConvShape& shape = t.shape;
  const std::int64_t pixels_read =
      shape.taps() == 1 ? shape.output_pixels() : shape.pictures * shape.height * shape.width;
  const double bytes =
      real(pixels_read * shape.channels * t.element_bytes) +
      real(shape.output_pixels() * t.filters * (t.output_bytes + t.residual_bytes)) / (t.pooled ? 4 : 1);
  return memory_microseconds(bytes) * kCyclesPerMicrosecond;
}

}  // namespace

double cost_of(const Tiling& t, const Target& target) {
  const TileCycles tile(t);
  const double weight_bytes = real(t.steps() * t.step_bytes());
  const std::int64_t rounds = ceil_div(t.tiles(), target.multiprocessors);
  const std::int64_t blocks = std::min(t.blocks_that_fit(target), rounds);
  const double tiles_at_once = real(std::min(blocks * (t.alternate ? 2 : 1), rounds));
  // How far the rings reach, in tiles.
  const double weights_ahead = t.resident() ? 1e9 : real(t.weight_stages) / real(t.steps());
  const double ahead = std::min(real(t.pixel_stages) / real(t.loads()), weights_ahead);

  const double steady = together(
      {tile.multiplying, tile.storing, tile.loading_pixels + (t.resident() ? 0 : weight_bytes * kPerWeightByte),
       (tile.multiplying + tile.storing_latency) / tiles_at_once, kRefill / ahead / real(blocks)});

  // The first tile's early weights mostly load behind the layer before.
  const double late_bytes = weight_bytes * std::max(0.0, 1 - weights_ahead);
  const double busy = real(std::min<std::int64_t>(t.tiles(), target.multiprocessors));
  const double through_cache =
      busy * (real(t.loads() * t.boxes() * t.box_pixels() * t.pixel_bytes()) + late_bytes) / 5800;
  const double first =
      together({tile.multiplying * (t.teams == 1 && t.mi > 1 ? 1.044 : 1), through_cache,
                tile.loading_pixels + late_bytes * kPerWeightByte, std::max(1 / ahead - 1, 0.0) * kRefill}) +
      0.71 * std::min(tile.multiplying, tile.loading_pixels) / real(t.loads()) + tile.storing_latency +
      0.5 * (weight_bytes - late_bytes + real(t.link_bytes())) * kPerWeightByte;

  const double later_rounds = real(rounds - 1) + 0.32 * real(round_up(rounds, blocks) - rounds);
  // Shared memory that this kernel holds keeps the next from starting early.
  const double crowding =
      460 * real(t.shared_bytes() * blocks) / target.shared_bytes_per_multiprocessor * busy / target.multiprocessors +
      0.46 * real(std::min(t.tiles(), target.multiprocessors * blocks));
  return (kLaunch + crowding + together({first + later_rounds * steady, memory_cycles(t)})) / kCyclesPerMicrosecond;
}

}  // namespace lobula::cuda::wgmma
