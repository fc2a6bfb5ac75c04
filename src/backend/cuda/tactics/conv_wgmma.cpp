// The tilings of kernels/conv/wgmma.cuh, whose first comment explains their terms, and what each should cost.
#include <algorithm>
#include <cmath>

#include "backend/cuda/tactics/conv_common.h"
#include "base/arithmetic.h"
#include "passes/lower.h"

namespace lobula::cuda {
namespace {

enum class Load : std::uint8_t { Flat, Im2col, Patch };

struct Tiling {
  ConvShape shape;
  Load load = Load::Flat;
  int teams = 1;
  bool alternate = false;
  int mi = 1;
  std::int64_t bn = 0;
  std::int64_t bk = 0;
  bool resident = false;
  std::int64_t stages = 0;

  bool is_patch() const { return load == Load::Patch; }
  std::int64_t bm() const { return std::int64_t{64} * mi * (alternate ? 1 : teams); }
  std::int64_t patch_width() const { return 8 + (shape.window.size[1] - 1) / shape.window.stride[1]; }
  std::int64_t patch_height() const { return bm() / 8 + (shape.window.size[0] - 1) / shape.window.stride[0]; }
  std::int64_t boxes() const { return is_patch() ? shape.window.stride[0] * shape.window.stride[1] : 1; }
  std::int64_t box_pixels() const { return is_patch() ? patch_width() * patch_height() : bm(); }
  std::int64_t steps() const { return ceil_div(shape.channels, bk) * (is_patch() ? 1 : shape.taps()); }
  std::int64_t step_weight_bytes() const { return (is_patch() ? shape.taps() : 1) * bn * bk * 2; }
  std::int64_t stage_bytes() const {
    return boxes() * round_up(box_pixels() * bk * 2, 1024) + (resident ? 0 : round_up(step_weight_bytes(), 1024));
  }
  std::int64_t shared_bytes() const {
    return stages * (stage_bytes() + 16) + (resident ? steps() * step_weight_bytes() : 0) + 8;
  }
  std::int64_t filter_tiles() const { return ceil_div(shape.filters, bn); }
  std::int64_t tiles() const {
    if (!is_patch()) return filter_tiles() * ceil_div(shape.output_pixels(), bm());
    return filter_tiles() * shape.pictures * ceil_div(shape.output_height, bm() / 8) * ceil_div(shape.output_width, 8);
  }
  int threads() const { return teams * 128 + 32; }

  /// How many blocks fit a multiprocessor, by shared memory and by an estimate of registers.
  std::int64_t blocks_that_fit(const Target& target) const {
    const std::int64_t registers = round_up(mi * bn * 5 / 8 + 32, 8);
    return std::max<std::int64_t>(
        1, std::min((target.shared_bytes_per_block + 1024) / (shared_bytes() + 1024), 65536 / (registers * threads())));
  }

  std::string name() const {
    constexpr std::array kLoads{"flat", "im2col", "patch"};
    return fmt::format("wgmma {} {}x{}x{} teams{}{} stages{}{}", kLoads.at(static_cast<int>(load)), bm(), bn, bk, teams,
                       alternate ? "a" : "", stages, resident ? " resident" : "");
  }
};

/// In microseconds. The constants are cycles, fitted to an H100.
double cost_of(const Tiling& t, const Target& target) {
  const auto real = [](std::int64_t number) { return static_cast<double>(number); };
  const std::int64_t depth =
      t.shape.channels < t.bk ? round_up(t.shape.channels, 16) : round_up(t.shape.channels, t.bk);
  const double products = real(t.shape.taps() * depth / 16 * t.bm() / 64);
  const double multiplying = products * std::max(real(t.bn) / 2, 16 + real(t.bn) / 4) + real(t.steps()) * 40;
  const double rows = real(t.steps() * t.boxes() * t.box_pixels());
  const double weight_bytes = real(t.steps() * t.step_weight_bytes());
  const double pixel_loading = rows * std::max(1.5, real(t.bk) * 2 / 48);
  const double storing = real(t.bm() * t.bn) / 10 + 100;
  constexpr double kLatency = 900;

  const std::int64_t rounds = ceil_div(t.tiles(), target.multiprocessors);
  const double loading = pixel_loading + (t.resident ? 0 : weight_bytes / 48);
  const std::int64_t blocks = std::min(t.blocks_that_fit(target), rounds);
  const double refills = real(t.steps()) / real(t.stages * blocks) * kLatency;
  const double overlap = real(std::min(blocks * (t.alternate ? 2 : 1), rounds));
  const double working = std::max(multiplying, storing) + std::min(multiplying, storing) / overlap + 200 / overlap;
  const double steady = std::max({working, loading, refills}) + 0.1 * (working + loading + refills);

  // The first tile's early weights load behind the layer before, if both fit the multiprocessor.
  const double late_share = t.resident ? 0 : std::max(0.0, 1 - real(t.stages) / real(t.steps()));
  const double first_loading = pixel_loading + weight_bytes / 48 * (late_share + 0.2);
  const double first = std::max({multiplying, first_loading, real(ceil_div(t.steps(), t.stages) - 1) * kLatency}) +
                       std::min(multiplying, first_loading) / real(t.steps()) + storing;
  const double crowding = real(t.shared_bytes() * blocks) / target.shared_bytes_per_block * 200;
  return (kLatency + first + crowding + real(rounds - 1) * steady) / 1750;
}

Tensor pack_weights(const Job& job, const Tiling& t) {
  const Weights weights(job);
  Tensor packed(DataType::Float16, {t.filter_tiles(), t.steps(), t.step_weight_bytes() / 2});
  auto next = packed.values<Half>().begin();
  for (std::int64_t first = 0; first < t.shape.filters; first += t.bn)
    for (std::int64_t chunk = 0; chunk < t.shape.channels; chunk += t.bk)
      for (std::int64_t tap = 0; tap < t.shape.taps(); ++tap)
        for (std::int64_t k = chunk; k < chunk + t.bk; k += 8)
          for (std::int64_t column = 0; column < t.bn; ++column)
            for (int i = 0; i < 8; ++i) *next++ = weights.half_at(first + filter_of_column(column, t.bn), k + i, tap);
  return packed;
}

std::array<int, 4> im2col_corners(const ConvShape& shape) {
  const auto before = [&](int axis) { return static_cast<int>(-shape.window.pad_before.at(axis)); };
  const auto after = [&](int axis) {
    return static_cast<int>(shape.window.pad_after.at(axis) - shape.span(axis, 1) + 1);
  };
  return {before(1), before(0), after(1), after(0)};
}

/// The pixels' stride, if they are evenly spaced through all rows and pictures.
std::optional<std::int64_t> even_stride(const View& view) {
  const bool even =
      view.strides[2] == view.shape[3] * view.strides[3] && view.strides[0] == view.shape[2] * view.strides[2];
  if (even) return view.strides[3];
  return view.shape[2] * view.shape[3] == 1 ? std::optional(view.strides[0]) : std::nullopt;
}

TensorMap tensor_map(const View& input, const Tiling& t) {
  const auto bk = static_cast<int>(t.bk);
  const auto bm = static_cast<int>(t.bm());
  if (t.load == Load::Flat)
    return {input, {t.shape.channels, t.shape.output_pixels()}, {even_stride(input).value() * 2}, {bk, bm}, {1, 1}};
  const auto across = static_cast<int>(t.shape.window.stride[1]);
  const auto down = static_cast<int>(t.shape.window.stride[0]);
  TensorMap map{input,
                {t.shape.channels, t.shape.width, t.shape.height, t.shape.pictures},
                {input.strides[3] * 2, input.strides[2] * 2, input.strides[0] * 2},
                {bk, bm},
                {1, across, down, 1}};
  if (t.is_patch()) {
    map.box = {bk, static_cast<int>(t.patch_width()) * across, static_cast<int>(t.patch_height()) * down, 1};
  } else {
    map.corners = im2col_corners(t.shape);
  }
  return map;
}

/// The instruction names each of its sums, which no template can spell.
std::string wgmma_definition(std::int64_t columns) {
  std::string places;
  std::string sums;
  for (int i = 0; i < columns / 2; ++i) {
    places += fmt::format("{}%{}", i > 0 ? "," : "", i);
    sums += fmt::format("{}\"+f\"(sums[{}])", i > 0 ? "," : "", i);
  }
  return fmt::format(
      "INLINE void wgmma(float (&sums)[BN / 2], u64 a, u64 b) {{ asm "
      "volatile(\"wgmma.mma_async.sync.aligned.m64n{}k16.f32.f16.f16 "
      "{{{}}}, %{}, %{}, 1, 1, 1, 0, 0;\" : {} : \"l\"(a), \"l\"(b)); }}",
      columns, places, columns / 2, columns / 2 + 1, sums);
}

Kernel build(const Job& job, const Tiling& t) {
  Kernel kernel =
      conv_source(job.step, t.shape)
          .constants({{"LOAD", static_cast<int>(t.load)}, {"TEAMS", t.teams}, {"ALTERNATE", t.alternate}})
          .constants({{"MI", t.mi}, {"BN", t.bn}, {"BK", t.bk}, {"STAGES", t.stages}, {"RESIDENT", t.resident}})
          .line(wgmma_definition(t.bn))
          .kernel("conv/wgmma", t.tiles() * t.threads(), t.threads(),
                  conv_arguments(job, tensor_map(job.step.inputs[0], t), [job, t] { return pack_weights(job, t); }));
  kernel.shared_bytes = t.shared_bytes();
  kernel.persistent_unit = t.resident ? t.filter_tiles() : 1;
  return kernel;
}

/// Those that the copy engine's limits allow.
std::vector<Load> loads_for(const ConvShape& shape, const View& input) {
  const ops::Window& window = shape.window;
  if (window == ops::Window{} && even_stride(input)) return {Load::Flat};
  std::vector<Load> loads;
  const std::int64_t stride = std::ranges::max(window.stride);
  const auto fits_a_byte = [](std::int64_t offset) { return offset >= -128 && offset <= 127; };
  if (stride <= 8 && std::ranges::all_of(im2col_corners(shape), fits_a_byte) &&
      std::max(shape.span(0, 1), shape.span(1, 1)) < 128)
    loads.push_back(Load::Im2col);
  if (stride <= 2 && shape.taps() > 1 && std::ranges::max(window.size) <= 7 && std::ranges::max(window.dilation) == 1)
    loads.push_back(Load::Patch);
  return loads;
}

/// Tile widths that waste little on padding.
std::vector<std::int64_t> widths_for(std::int64_t filters) {
  std::vector<std::int64_t> widths;
  for (const std::int64_t tiles : {1, 2, 3, 4}) widths.push_back(round_up(ceil_div(filters, tiles), 16));
  for (const std::int64_t width : {16, 32, 64, 128, 256}) widths.push_back(width);
  std::ranges::sort(widths);
  widths.erase(std::ranges::unique(widths).begin(), widths.end());
  std::erase_if(widths, [&](std::int64_t width) {
    return width > 256 || round_up(filters, width) * 4 > round_up(filters, 16) * 5;
  });
  return widths;
}

/// Completes a tiling in each way that is worth its shared memory: with room for 1, 2, 3, 4 or 6 blocks.
void add_pipelines(Tiling t, const Target& target, std::vector<Tiling>& tilings) {
  const std::int64_t rounds = ceil_div(t.tiles(), target.multiprocessors);
  if (t.alternate && rounds < 2) return;
  const std::size_t first = tilings.size();
  for (const int blocks : {6, 4, 3, 2, 1}) {
    if (blocks > 2 * rounds) continue;
    for (const bool resident : {true, false}) {
      t.resident = resident;
      if (resident && (t.filter_tiles() > target.multiprocessors || (rounds == 1 && t.steps() == 1))) continue;
      const std::int64_t budget = (target.shared_bytes_per_block + 1024) / blocks - 1024;
      t.bk = t.shape.channels > 32 ? 64 : round_up(t.shape.channels, 16);
      for (;; t.bk /= 2) {
        const std::int64_t turns = t.steps() * ceil_div(rounds, blocks);
        t.stages = std::min(turns, std::clamp<std::int64_t>(t.steps(), 8, 32));
        while (t.stages > 0 && t.shared_bytes() > budget) --t.stages;
        if (t.stages >= std::min<std::int64_t>(2, turns) || t.bk == 16) break;
      }
      const bool deadlocks = t.stages < std::min<std::int64_t>(2, t.steps());
      const bool same_as_streaming = resident && rounds == 1 && t.stages == t.steps();
      const auto is_same = [&](const Tiling& other) { return other.name() == t.name(); };
      if (!deadlocks && !same_as_streaming && std::none_of(tilings.begin() + first, tilings.end(), is_same))
        tilings.push_back(t);
    }
  }
}

}  // namespace

void add_wgmma_tactics(const Job& job, std::vector<Tactic>& tactics) {
  const auto* conv = job.step.op.as<ops::Conv>();
  if (conv == nullptr || job.target.architecture != 90 || job.step.outputs[0].type != DataType::Float16) return;
  if (conv->groups != 1 || is_stem(job.step)) return;
  const ConvShape shape(job.step, conv->window);

  struct Teams {
    int count;
    bool alternate;
    int mi;
  };
  std::vector<Tiling> tilings;
  for (const Load load : loads_for(shape, job.step.inputs[0]))
    for (const std::int64_t bn : widths_for(shape.filters))
      for (const Teams teams :
           {Teams{1, false, 1}, {1, false, 2}, {2, false, 1}, {2, false, 2}, {2, true, 1}, {2, true, 2}})
        if (teams.mi * bn <= 256)
          add_pipelines({shape, load, teams.count, teams.alternate, teams.mi, bn, 64}, job.target, tilings);
  for (const Tiling& tiling : tilings)
    tactics.push_back({tiling.name(), cost_of(tiling, job.target), [job, tiling] { return build(job, tiling); }});
}

}  // namespace lobula::cuda
