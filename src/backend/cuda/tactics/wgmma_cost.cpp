#include <algorithm>

#include "backend/cuda/tactics/wgmma_tiling.h"

namespace lobula::cuda::wgmma {

double cost_of(const Tiling& t, const Target& target) {
  const auto real = [](std::int64_t number) { return static_cast<double>(number); };
  const double products = real(t.shape.taps() * ceil_div(t.shape.channels * t.element_bytes, 32) * t.bm() / 64);
  const double columns = real(t.weight_columns());
  const double multiplying =
      products * std::max(columns / 2, 16 + columns / 4) + real(t.steps()) * 40 + real(t.link_bytes() * t.bm()) / 4096;
  const double rows = real(t.loads() * t.boxes() * t.box_pixels());
  const double weight_bytes = real(t.steps() * t.step_bytes());
  const double pixel_loading = rows * std::max(1.5, real(t.pixel_bytes()) / 40);
  const double storing =
      real(t.bm() * (t.bn + t.middle_bn() + (t.links > 0 ? t.filters : 0))) / 12 + 100 * (1 + t.links);
  constexpr double kLatency = 900;

  const std::int64_t rounds = ceil_div(t.tiles(), target.multiprocessors);
  const double loading = pixel_loading + (t.resident() ? 0 : weight_bytes / 40);
  const std::int64_t blocks = std::min(t.blocks_that_fit(target), rounds);
  const double reach =
      std::min(real(t.pixel_stages) / real(t.loads()), t.resident() ? 99 : real(t.weight_stages) / real(t.steps()));
  const double refills = kLatency / reach / real(blocks);
  const double overlap = real(std::min(blocks * (t.alternate ? 2 : 1), rounds));
  const double working =
      std::max(multiplying, storing) + std::min(multiplying, storing) / overlap / overlap + 200 / overlap;
  const double steady = std::max({working, loading, refills}) + 0.1 * (working + loading + refills);

  // The first tile's early weights load behind the layer before, if both fit the multiprocessor.
  const double late_share = t.resident() ? 0 : std::max(0.0, 1 - real(t.weight_stages) / real(t.steps()));
  const double first_loading = pixel_loading + weight_bytes / 48 * (late_share + 0.2);
  const double first = std::max({multiplying, first_loading, (1 / reach - 1) * kLatency}) +
                       std::min(multiplying, first_loading) / real(t.loads()) + storing;
  const double crowding = real(t.shared_bytes() * blocks) / target.shared_bytes_per_block * 200;
  return (2000 + kLatency + first + crowding + real(rounds - 1) * steady) / 1750;
}

}  // namespace lobula::cuda::wgmma
