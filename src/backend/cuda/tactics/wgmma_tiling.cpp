#include "backend/cuda/tactics/wgmma_tiling.h"

#include <algorithm>

namespace lobula::cuda::wgmma {
namespace {

constexpr std::size_t kKeptTilings = 64;
constexpr std::int64_t kMostLiveRegisters = 180;
constexpr std::int64_t kReservedSharedBytes = 1024;  // For each block, by the driver.

/// Those that the copy engine's limits allow.
std::vector<Load> loads_for(const Problem& problem) {
  const ConvShape& shape = problem.shape;
  const ops::Window& window = shape.window;
  if (window == ops::Window{} && problem.evenly_spaced && !problem.pooled && !problem.diagonal) return {Load::Flat};
  std::vector<Load> loads;
  const std::int64_t stride = std::ranges::max(window.stride);
  const std::int64_t size = std::ranges::max(window.size);
  const auto reachable = [&](bool of_grid) {
    return std::ranges::all_of(problem.corners(of_grid), [](int offset) { return offset >= -128 && offset <= 127; });
  };
  if (stride <= 2 && shape.taps() > 1 && size <= 7 && std::ranges::max(window.dilation) == 1)
    loads.push_back(Load::Patch);
  if (problem.pooled) return loads;
  if (stride == 1 && shape.taps() > 1 && size <= 7 && reachable(true)) loads.push_back(Load::Strip);
  if (stride <= 8 && reachable(false) && std::max(shape.span(0, 1), shape.span(1, 1)) < 128 && !problem.diagonal)
    loads.push_back(Load::Im2col);
  return loads;
}

/// Tile widths that waste little on padding. A link needs all the filters of the layer before it.
std::vector<std::int64_t> widths_for(const Problem& problem) {
  if (problem.middle_bn() > kWidestTile) return {};
  const std::int64_t filters = problem.shape.filters;
  std::vector<std::int64_t> widths{round_up(filters, 16)};
  if (problem.links == 0) {
    for (const std::int64_t tiles : {2, 3, 4}) widths.push_back(round_up(ceil_div(filters, tiles), 16));
    for (const std::int64_t width : {16, 32, 64, 128, 256}) widths.push_back(width);
  }
  std::ranges::sort(widths);
  widths.erase(std::unique(widths.begin(), widths.end()), widths.end());
  std::erase_if(widths, [&](std::int64_t width) {
    return width > kWidestTile || round_up(filters, width) * 4 > round_up(filters, 16) * 5;
  });
  return widths;
}

/// Makes the rings as long as the budget allows, for a block that has that many tiles. False if they are too short.
bool fit_rings(Tiling& t, bool resident, std::int64_t budget, std::int64_t rounds) {
  constexpr std::int64_t kLongestRing = 32;
  t.taps = t.shifts() ? t.shape.taps() : 1;
  for (const std::int64_t fewer : {t.shape.window.size[1], std::int64_t{1}})
    if (!resident && t.step_bytes() > std::min<std::int64_t>(budget / 6, 32 << 10)) t.taps = std::min(t.taps, fewer);
  // A stage is released only when the next is in use, so one alone would deadlock a tile that needs two.
  const std::int64_t pixel_turns = t.loads() * rounds;
  t.pixel_stages = std::min<std::int64_t>(2, pixel_turns);
  t.weight_stages = resident ? 0 : 2;
  if (t.shared_bytes() > budget) return false;

  // Whichever ring reaches less far ahead grows.
  const std::int64_t most_pixels = std::min(pixel_turns, std::clamp<std::int64_t>(t.loads(), 8, kLongestRing));
  const std::int64_t most_weights = resident ? 0 : kLongestRing;
  std::int64_t spare = budget - t.shared_bytes();
  for (;;) {
    const bool pixels_may = t.pixel_stages < most_pixels && spare >= t.load_room() + 16;
    const bool weights_may = t.weight_stages < most_weights && spare >= t.step_bytes() + 16;
    if (!pixels_may && !weights_may) return true;
    const bool pixels_lag = t.pixel_stages * t.steps() <= t.weight_stages * t.loads();
    const bool grow_pixels = pixels_may && (pixels_lag || !weights_may);
    ++(grow_pixels ? t.pixel_stages : t.weight_stages);
    spare -= (grow_pixels ? t.load_room() : t.step_bytes()) + 16;
  }
}

/// Completes a tiling in each way that is worth its shared memory: with room for 1, 2, 3, 4 or 6 blocks.
void add_pipelines(Tiling t, const Job& job, std::vector<Tiling>& tilings) {
  const Target& target = job.target;
  constexpr std::int64_t kMostBoxPixels = 1024;
  const std::int64_t rounds = ceil_div(t.tiles(), target.multiprocessors);
  if ((t.alternate && rounds < 2) || t.box_pixels() > kMostBoxPixels) return;
  if (t.live_registers() > kMostLiveRegisters) return;
  const auto first = std::ssize(tilings);
  const std::int64_t channel_bytes = t.shape.channels * t.element_bytes;
  for (const int blocks : {6, 4, 3, 2, 1}) {
    if (blocks > 2 * rounds) continue;
    const std::int64_t budget = target.shared_bytes_per_multiprocessor / blocks - kReservedSharedBytes;
    for (const bool resident : {true, false}) {
      bool fits = false;
      for (std::int64_t bytes = channel_bytes > 64 ? 128 : round_up(channel_bytes, 32); bytes >= 32 && !fits;
           bytes /= 2) {
        t.bk = bytes / t.element_bytes;
        fits = job.allows(t.order()) && fit_rings(t, resident, budget, ceil_div(rounds, blocks));
      }
      const auto is_same = [&](const Tiling& other) {
        return std::tie(t.bk, t.taps, t.pixel_stages, t.weight_stages) ==
               std::tie(other.bk, other.taps, other.pixel_stages, other.weight_stages);
      };
      const bool needless_ring = t.weight_stages >= t.steps();
      if (!fits || needless_ring || std::any_of(tilings.begin() + first, tilings.end(), is_same)) continue;
      t.cost = cost_of(t, target);
      tilings.push_back(t);
    }
  }
  // The tuner times only the first few, which should not all be alike.
  std::ranges::stable_sort(tilings.begin() + first, tilings.end(), {}, &Tiling::cost);
  for (auto i = first; i < std::ssize(tilings); ++i) tilings[i].cost *= 1 + 0.02 * static_cast<double>(i - first);
}

}  // namespace

std::int64_t Problem::grid(int axis) const {
  const std::int64_t inputs = axis == 0 ? shape.height : shape.width;
  const std::int64_t outputs = axis == 0 ? shape.output_height : shape.output_width;
  const std::int64_t padding = shape.window.pad_before.at(axis);
  return std::max({inputs + padding, shape.span(axis, outputs) - padding, outputs});
}

std::array<int, 4> Problem::corners(bool of_grid) const {
  const auto before = [&](int axis) { return static_cast<int>(-shape.window.pad_before.at(axis)); };
  const auto after = [&](int axis, std::int64_t size) {
    return static_cast<int>(of_grid ? grid(axis) - size + before(axis)
                                    : shape.window.pad_after.at(axis) - shape.span(axis, 1) + 1);
  };
  return {before(1), before(0), after(1, shape.width), after(0, shape.height)};
}

std::int64_t Tiling::box_pixels() const {
  if (load == Load::Patch) return patch_width() * patch_height();
  return bm() + (load == Load::Strip ? (shape.span(0, 1) - 1) * grid(1) + shape.span(1, 1) - 1 : 0);
}

std::int64_t Tiling::link_bytes() const {
  if (links == 0) return 0;
  const std::int64_t depth = links == 2 ? middle_bn() : bn;
  return (bn + middle_bn()) * 4 + (bn * middle_bn() + depth * round_up(filters, last_bn())) * 2;
}

std::int64_t Tiling::shared_bytes() const {
  const std::int64_t numbers = number_kinds * (links > 0 ? round_up(filters, last_bn()) : bn);
  const std::int64_t barriers = 1 + 2 * (pixel_stages + std::max<std::int64_t>(weight_stages, 1));
  return pixel_stages * load_room() + (resident() ? steps() : weight_stages) * step_bytes() + link_bytes() +
         numbers * 4 + barriers * 8;
}

std::int64_t Tiling::tiles() const {
  if (load == Load::Patch)
    return filter_tiles() * shape.pictures * ceil_div(shape.output_height, bm() / 8) * ceil_div(shape.output_width, 8);
  const std::int64_t rows = (shape.pictures - 1) * grid(0) + shape.output_height;
  const std::int64_t cells = load == Load::Strip ? (rows - 1) * grid(1) + shape.output_width : shape.output_pixels();
  return filter_tiles() * ceil_div(cells, bm());
}

std::int64_t Tiling::live_registers() const {
  const auto residuals = [&](std::int64_t columns) { return std::min<std::int64_t>(columns * residual_bytes / 8, 32); };
  const std::int64_t first = mi * bn / 2;
  if (links == 0) return first + residuals(mi * bn);
  const std::int64_t waiting = first - bn / 2;
  const std::int64_t depth = links == 2 ? middle_bn() : bn;
  constexpr std::int64_t kHoisted =
      16;  // Addresses and biases, which the compiler keeps through the last link's passes.
  return std::max({first + bn / 8, waiting + bn / 4 + middle_bn() / 2,
                   waiting + depth / 4 + last_bn() / 2 + residuals(last_bn()) + (filters > last_bn() ? kHoisted : 0)});
}

std::int64_t Tiling::blocks_that_fit(const Target& target) const {
  // Each quarter of a multiprocessor has registers of its own.
  const std::int64_t warps = 4 * (512 / round_up(live_registers() * 5 / 4 + 36, 8));
  const std::int64_t by_memory = target.shared_bytes_per_multiprocessor / (shared_bytes() + kReservedSharedBytes);
  return std::max<std::int64_t>(1, std::min(by_memory, warps * 32 / threads()));
}

SumOrder Tiling::order() const {
  if (element_bytes == 1 || shape.taps() == 1 || diagonal) return {};
  return {.depth = std::min(bk, shape.channels), .taps_within_pieces = true};
}

std::string Tiling::name() const {
  constexpr std::array kLoads{"flat", "im2col", "patch", "strip"};
  return fmt::format("wgmma {} {}x{}x{} teams{}{} stages{} {}", kLoads.at(static_cast<int>(load)), bm(), bn, bk, teams,
                     alternate ? "a" : "", pixel_stages,
                     resident() ? "resident" : fmt::format("weights{}x{}", weight_stages, taps));
}

std::vector<Tiling> tilings_for(const Problem& problem, const Job& job) {
  struct Teams {
    int count;
    bool alternate;
    int mi;
  };
  std::vector<Tiling> tilings;
  for (const Load load : loads_for(problem))
    for (const std::int64_t bn : widths_for(problem))
      for (const Teams teams :
           {Teams{1, false, 1}, {1, false, 2}, {2, false, 1}, {2, false, 2}, {2, true, 1}, {2, true, 2}})
        if (teams.mi * bn <= kWidestTile)
          add_pipelines({problem, load, teams.count, teams.alternate, teams.mi, bn}, job, tilings);
  std::vector<const Tiling*> order;
  for (const Tiling& tiling : tilings) order.push_back(&tiling);
  std::ranges::stable_sort(order, {}, &Tiling::cost);
  std::vector<Tiling> kept;
  for (const Tiling* tiling : std::span(order).first(std::min(order.size(), kKeptTilings))) kept.push_back(*tiling);
  return kept;
}

}  // namespace lobula::cuda::wgmma
